// How a cluster divides its keys, and how it says where they are.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/cluster_slot.hpp"
#include "base/redis_url.hpp"
#include "daemon/reply/value.hpp"

namespace larder::upstream {

struct SlotRange {
  int first;
  int last;
  Endpoint owner;
  std::vector<Endpoint> replicas{};

  bool operator==(const SlotRange&) const = default;
};
using SlotMap = std::vector<SlotRange>;

// For each slot, its owner in `map`, or null.
std::vector<const Endpoint*> owners_in(const SlotMap& map);

struct Redirection {
  bool lasting;  // MOVED, and not ASK
  int slot;
  Endpoint to;
};

// Each gives nothing if its input is not of that kind. A node with no host shares the sender's.
std::optional<Endpoint> endpoint_of(std::string_view host, int64_t port, const Endpoint& sender);
std::optional<SlotMap> parse_slot_map(const reply::Value& reply, const Endpoint& sender);
std::optional<Redirection> parse_redirection(std::string_view error, const Endpoint& sender);

}  // namespace larder::upstream
