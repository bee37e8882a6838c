// What export and import move: a key, or one part of a large collection.
#pragma once

#include <larder/larder.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shm/collection.hpp"

namespace larder::cli {

using shm::Type;

// A part ends once it has this many members, or this many bytes of them.
inline constexpr size_t kPartMembers = 1000;
inline constexpr size_t kPartBytes = size_t{1} << 20;

struct Entry {
  enum Sequel {
    kNone,     // this completes the key
    kMore,     // the next entry is the key's next part
    kDiscard,  // the key changed while it was read; discard its parts so far
  };

  bool is_whole() const { return part == 1 && sequel == kNone; }

  std::optional<int> database{};
  std::string key{};
  Type type = Type::kString;
  // A string's value, or a collection's members. A hash's field is followed by its value, and a
  // sorted set's member by its score.
  std::vector<std::string> strings{};
  int64_t deadline_ms = LARDER_NO_TTL;  // only the last part's deadline is used
  int64_t part = 1;
  Sequel sequel = kNone;
};

// Redis's commands for one type.
struct TypeCommands {
  std::string_view add;
  std::string_view length;
  std::string_view read;
};

constexpr TypeCommands commands_for(Type type) {
  constexpr auto kCommands = std::to_array<TypeCommands>({{"set", "strlen", "get"},
                                                          {"hset", "hlen", "hscan"},
                                                          {"sadd", "scard", "sscan"},
                                                          {"zadd", "zcard", "zscan"},
                                                          {"rpush", "llen", "lrange"}});
  return kCommands[static_cast<size_t>(type)];
}

constexpr size_t strings_per_member(Type type) {
  return type == Type::kHash || type == Type::kSortedSet ? 2 : 1;
}

// Given the entries in order, it keeps a lower bound on the memory that the current
// key needs in Larder.
class LeastBytes {
 public:
  // Returns the sum over that key's parts so far.
  uint64_t add(const Entry& entry) {
    if (entry.part == 1) bytes_ = 0;
    // Scores take fewer bytes than their digits, so they are not counted.
    const size_t step = entry.type == Type::kSortedSet ? 2 : 1;
    for (size_t i = 0; i < entry.strings.size(); i += step) bytes_ += entry.strings[i].size();
    return bytes_;
  }

 private:
  uint64_t bytes_ = 0;
};

// Larder's size limit for the string at this index of Entry::strings.
constexpr size_t size_limit(Type type, size_t index) {
  const bool is_value =
      type == Type::kString || type == Type::kList || (type == Type::kHash && index % 2 == 1);
  return is_value ? LARDER_MAX_VALUE_SIZE : shm::kMaxNameSize;
}

// By the name that TYPE gives. Empty for a type that Larder does not have.
constexpr std::optional<Type> type_named(std::string_view name) {
  for (const Type type : {Type::kString, Type::kHash, Type::kSet, Type::kSortedSet, Type::kList}) {
    if (shm::name_of(type) == name) return type;
  }
  return std::nullopt;
}

// The shortest spelling that gives the same double, or "inf" or "-inf". Empty if it is no score.
std::optional<std::string> normal_score(const std::string& text);

inline int64_t now_ms() {
  using namespace std::chrono;
  return duration_cast<milliseconds>(system_clock::now().time_since_epoch()).count();
}

}  // namespace larder::cli
