#include "daemon/upstream/slots.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace larder::upstream {
namespace {

using reply::Value;

// As CLUSTER SLOTS lists a node: its host, its port, and more.
std::optional<Endpoint> listed_endpoint(const Value& node, const Endpoint& sender) {
  if (node.elements.size() < 2) return std::nullopt;
  return endpoint_of(node.elements[0].text, node.elements[1].integer, sender);
}

}  // namespace

std::optional<Endpoint> endpoint_of(std::string_view host, int64_t port, const Endpoint& sender) {
  if (host.empty() && !sender.is_unix()) host = sender.host;
  if (!is_host(host) || port < 1 || port > UINT16_MAX) return std::nullopt;
  return Endpoint{std::string(host), static_cast<int>(port)};
}

std::vector<const Endpoint*> owners_in(const SlotMap& map) {
  std::vector<const Endpoint*> owners(kSlots);
  for (const SlotRange& range : map) {
    std::fill(owners.begin() + range.first, owners.begin() + range.last + 1, &range.owner);
  }
  return owners;
}

std::optional<SlotMap> parse_slot_map(const Value& reply, const Endpoint& sender) {
  if (reply.kind != Value::kArray || reply.elements.size() > kSlots) return std::nullopt;
  SlotMap map;
  for (const Value& range : reply.elements) {
    // The first slot, the last, the master and its replicas.
    const std::vector<Value>& parts = range.elements;
    if (parts.size() < 3) return std::nullopt;
    const int64_t first = parts[0].integer;
    const int64_t last = parts[1].integer;
    const auto owner = listed_endpoint(parts[2], sender);
    if (first < 0 || first > last || last >= kSlots || !owner) return std::nullopt;
    map.push_back({static_cast<int>(first), static_cast<int>(last), *owner});
    for (size_t i = 3; i < parts.size(); ++i) {
      if (const auto replica = listed_endpoint(parts[i], sender))
        map.back().replicas.push_back(*replica);
    }
  }
  return map;
}

std::optional<Redirection> parse_redirection(std::string_view error, const Endpoint& sender) {
  if (!error.starts_with("MOVED ") && !error.starts_with("ASK ")) return std::nullopt;
  constexpr size_t kLongEnough = 512;
  const std::vector<std::string_view> words = split_words(error.substr(0, kLongEnough));
  if (words.size() != 3) return std::nullopt;
  const size_t colon = words[2].rfind(':');
  const auto to = endpoint_of(words[2].substr(0, colon),
                              parse_integer(words[2].substr(colon + 1)).value_or(0), sender);
  const int64_t slot = parse_integer(words[1]).value_or(-1);
  if (!to || slot < 0 || slot >= kSlots) return std::nullopt;
  return Redirection{words[0] == "MOVED", static_cast<int>(slot), *to};
}

}  // namespace larder::upstream
