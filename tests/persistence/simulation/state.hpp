// What the cache holds at one time, in hashes.
#pragma once

#include <array>
#include <map>
#include <string>

#include "disk/members.hpp"

namespace larder::simulation {

inline constexpr int kTables = 2;
inline constexpr int kKeysInATable = 48;
// The order of the tables is kept as one more key.
inline constexpr int kOrder = kTables * kKeysInATable;

inline std::string key_name(int index) { return "key:" + std::to_string(index % kKeysInATable); }

struct Collection {
  void put(const disk::Member& member);

  shm::Type type;
  std::map<uint64_t, uint64_t> members{};  // from a name or a list's number, to a value or a score
};

struct Entry {
  uint64_t value = 0;  // its hash; 0 if the key is absent
  int64_t deadline = shm::kNoDeadline;
  const Collection* collection = nullptr;  // it lasts until forget_collections()

  bool operator==(const Entry& other) const {
    return value == other.value && deadline == other.deadline;
  }
};

// By table and key.
using State = std::array<Entry, kOrder + 1>;

State empty_state();
// Both read as a client does.
Entry read_entry(const shm::Header& segment, int index);
State read_state(const shm::Header& segment);
int index_of(int table, std::string_view key);
std::string describe(int index);
Entry entry_of(std::string_view value, int64_t deadline);
Entry entry_of(Collection collection, int64_t deadline);
// What a snapshot's record makes of its key.
Entry entry_after(const disk::Record& record, const Entry& before);
void forget_collections();

}  // namespace larder::simulation
