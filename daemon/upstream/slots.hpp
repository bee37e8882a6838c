// How a cluster divides its keys, and how it says where they are.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/redis_url.hpp"
#include "daemon/commands/upstream.hpp"

namespace larder::upstream {

inline constexpr int kSlots = 16384;

int slot_of(std::string_view key);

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
  Endpoint to;
};

// Each gives nothing if the reply is not of that kind. A node with no host shares the sender's.
std::optional<SlotMap> parse_slot_map(const reply::Value& reply, const Endpoint& sender);
std::optional<Redirection> parse_redirection(const reply::Value& reply, const Endpoint& sender);

}  // namespace larder::upstream
