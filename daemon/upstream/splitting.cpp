#include "daemon/upstream/splitting.hpp"

#include <charconv>
#include <map>
#include <set>

namespace larder::upstream {
namespace {

using Replies = std::vector<Value>;
using Merge = Value (*)(Replies);

// ---- Merging ----

Value first(Replies replies) { return std::move(replies[0]); }

Value sum(Replies replies) {
  for (size_t i = 1; i < replies.size(); ++i) replies[0].integer += replies[i].integer;
  return first(std::move(replies));
}

// Of numbers, or of each place in arrays of numbers.
Value least(Replies replies) {
  Value& all = replies[0];
  for (const Value& each : replies) {
    all.integer = std::min(all.integer, each.integer);
    for (size_t i = 0; i < std::min(all.elements.size(), each.elements.size()); ++i) {
      all.elements[i].integer = std::min(all.elements[i].integer, each.elements[i].integer);
    }
  }
  return std::move(all);
}

Value sum_each(Replies replies) {
  std::vector<Value>& all = replies[0].elements;
  for (const Value& each : std::span(replies).subspan(1)) {
    for (size_t i = 0; i < std::min(all.size(), each.elements.size()); ++i) {
      all[i].integer += each.elements[i].integer;
    }
  }
  return first(std::move(replies));
}

Value join(Replies replies) {
  for (Value& each : std::span(replies).subspan(1)) {
    std::ranges::move(each.elements, std::back_inserter(replies[0].elements));
  }
  return first(std::move(replies));
}

Value unite(Replies replies) {
  Value all = join(std::move(replies));
  std::set<std::string> seen;
  std::erase_if(all.elements, [&](const Value& each) { return !seen.insert(each.text).second; });
  return all;
}

// Each master's key is random, so taking the one with the highest hash picks a master at random.
Value any_key(Replies replies) {
  return std::move(*std::ranges::max_element(replies, {}, [](const Value& each) {
    return std::pair(each.kind == Value::kBulk, std::hash<std::string>()(each.text));
  }));
}

// Makes INFO describe a standalone server. Otherwise a client would go on to talk to
// the cluster's nodes directly.
Value as_standalone(Replies replies) {
  std::string& info = replies[0].text;
  for (const auto& [from, to] :
       {std::pair<std::string_view, std::string_view>("_mode:cluster\r", "_mode:standalone\r"),
        {"cluster_enabled:1\r", "cluster_enabled:0\r"}}) {
    if (const size_t at = info.find(from); at != info.npos) info.replace(at, from.size(), to);
  }
  return first(std::move(replies));
}

// ---- Every master ----

struct Visit {
  std::string_view name;
  std::string_view subcommand;
  Merge merge;
};

constexpr Visit kVisits[] = {
    {"dbsize", {}, sum},
    {"flushall", {}, first},
    {"flushdb", {}, first},
    {"function", "delete", first},
    {"function", "flush", first},
    {"function", "load", first},
    {"function", "restore", first},
    {"keys", {}, join},
    {"pubsub", "channels", unite},
    {"pubsub", "numpat", sum},
    {"pubsub", "numsub", sum_each},
    {"pubsub", "shardchannels", unite},
    {"pubsub", "shardnumsub", sum_each},
    {"randomkey", {}, any_key},
    {"script", "exists", least},
    {"script", "flush", first},
    {"script", "load", first},
    {"wait", {}, least},
    {"waitaof", {}, least},
};

const Visit* find_visit(Words words) {
  const auto* found = std::ranges::find_if(kVisits, [&](const Visit& each) {
    return equals_lower(words[0], each.name) &&
           (each.subcommand.empty() ||
            (words.size() > 1 && equals_lower(words[1], each.subcommand)));
  });
  return found != std::end(kVisits) ? found : nullptr;
}

// From the high bits down, a cursor holds one master's own cursor, a fingerprint of the slot map,
// and the master's index in that map.
constexpr int kPlaceBits = 10;
constexpr int kMarkBits = 8;

Result<std::optional<Split>> scan(Words words, const SlotTable& slots) {
  uint64_t cursor = 0;
  const char* end = words[1].data() + words[1].size();
  if (const auto [stop, error] = std::from_chars(words[1].data(), end, cursor);
      stop != end || error != std::errc()) {
    return Error{"ERR invalid cursor"};
  }
  const size_t masters = slots.first_slots().size();
  const uint64_t mark = slots.fingerprint() % (1 << kMarkBits);
  const uint64_t place = cursor % (1 << kPlaceBits);
  if (place >= masters || (cursor != 0 && (cursor >> kPlaceBits) % (1 << kMarkBits) != mark)) {
    return Error{"ERR the cluster's slots have moved, so this scan would miss keys; start again"};
  }
  Command command(words.begin(), words.end());
  command[1] = std::to_string(cursor >> (kPlaceBits + kMarkBits));
  const auto merge = [=](Replies replies) {
    if (replies[0].elements.empty()) return first(std::move(replies));
    std::string& next = replies[0].elements[0].text;
    const uint64_t own = std::strtoull(next.c_str(), nullptr, 10);
    if (own >> (64 - kPlaceBits - kMarkBits) != 0) {
      return Value{Value::kError, 0, "ERR a master's cursor is too long; scan each by itself"};
    }
    const uint64_t next_place = own == 0 ? place + 1 : place;
    next = std::to_string(
        next_place == masters ? 0 : (own << kMarkBits | mark) << kPlaceBits | next_place);
    return first(std::move(replies));
  };
  return std::optional(Split{{{slots.first_slots()[place], std::move(command)}}, merge});
}

// ---- Several slots ----

// Each key has `step` words, itself included.
std::optional<Split> by_slot(Words words, size_t step, Merge merge) {
  if ((words.size() - 1) % step != 0) return std::nullopt;
  Split split;
  std::map<int, size_t> part_of_slot;
  std::vector<std::pair<size_t, size_t>> places;  // of each key: its part, and its place in that
  for (size_t i = 1; i < words.size(); i += step) {
    const int slot = slot_of(words[i]);
    const size_t part = part_of_slot.try_emplace(slot, split.parts.size()).first->second;
    if (part == split.parts.size()) split.parts.push_back({slot, {std::string(words[0])}});
    Command& command = split.parts[part].command;
    places.emplace_back(part, command.size() - 1);
    for (const std::string_view word : words.subspan(i, step)) command.emplace_back(word);
  }
  if (split.parts.size() < 2) return std::nullopt;
  split.merge = [merge, places = std::move(places)](Replies replies) {
    if (merge != nullptr) return merge(std::move(replies));
    Value all{Value::kArray};
    for (const auto& [part, place] : places) {
      std::vector<Value>& values = replies[part].elements;
      all.elements.push_back(place < values.size() ? std::move(values[place]) : Value());
    }
    return all;
  };
  return split;
}

}  // namespace

bool visits_every_master(Words words) {
  return equals_lower(words[0], "scan") || find_visit(words) != nullptr;
}

Result<std::optional<Split>> split(const commands::Command& command, Words words,
                                   const SlotTable& slots) {
  const std::string_view name = command.name;
  if (name == "mget") return by_slot(words, 1, nullptr);
  if (name == "mset") return by_slot(words, 2, first);
  if (name == "del" || name == "unlink" || name == "exists" || name == "touch") {
    return by_slot(words, 1, sum);
  }
  if (name == "scan" && words.size() > 1) return scan(words, slots);
  if (name == "info") {
    return std::optional(Split{{{-1, Command(words.begin(), words.end())}}, as_standalone});
  }
  const Visit* visit = find_visit(words);
  if (visit == nullptr || slots.first_slots().empty()) return std::optional<Split>();
  Split all{{}, visit->merge};
  for (const int slot : slots.first_slots()) {
    all.parts.push_back({slot, Command(words.begin(), words.end())});
  }
  return std::optional(std::move(all));
}

}  // namespace larder::upstream
