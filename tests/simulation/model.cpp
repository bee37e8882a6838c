#include "tests/simulation/model.hpp"

#include <algorithm>

#include "disk/format.hpp"
#include "shm/lookup.hpp"
#include "tests/simulation/random.hpp"

namespace larder::simulation {
namespace {

bool is_gone(const Entry& entry, int64_t now_ms) {
  return entry.value == 0 || entry.deadline < now_ms;
}

bool look_alike(const Entry& one, const Entry& other, int64_t now_ms) {
  return one == other || (is_gone(one, now_ms) && is_gone(other, now_ms));
}

std::string describe(int index) {
  return index == kOrder ? "the order"
                         : fmt::format("{} of table {}", key_name(index), index / kKeysInATable);
}

}  // namespace

State empty_state() {
  State state;
  state[kOrder].value = shm::kInitialOrder;
  return state;
}

int index_of(int table, std::string_view key) {
  return table * kKeysInATable + std::stoi(std::string(key.substr(key.find(':') + 1)));
}

Entry entry_of(std::string_view value, int64_t deadline) {
  return {disk::checksum_of(value) | 1, deadline};
}

State read_state(const shm::Header& segment) {
  static std::string value(1 << 20, '\0');
  State state;
  state[kOrder].value = segment.order;
  for (int index = 0; index < kOrder; ++index) {
    const std::string key = key_name(index);
    const uint64_t hash = shm::hash_key(key, segment.hash_seed);
    shm::BucketVisit visit(segment);
    visit.locate(index / kKeysInATable, hash);
    shm::Found found;
    const shm::Lookup outcome = shm::look_up(visit, key, hash, value.data(), value.size(), found);
    require(outcome != shm::Lookup::kRaced, "{} cannot be read", describe(index));
    if (outcome == shm::Lookup::kFound) {
      state[index] = entry_of({value.data(), found.value_size}, found.deadline);
    }
  }
  return state;
}

// ---- What has happened ----

void Model::record(const store::Keyspace& keyspace, std::span<const store::Change> batch) {
  using store::Change;
  Moment next{history_.back().state, {}, keyspace.used_memory()};
  const auto set = [&](int index, Entry entry, bool only_deadline = false) {
    next.state[index] = entry;
    next.changed.emplace_back(index, only_deadline);
  };
  // A write that survives must also be found in its own database.
  set(kOrder, {keyspace.segment().order});
  for (const Change& change : batch) {
    const int table = keyspace.table_of(change.key.database);
    if (change.kind == Change::kClear) {
      for (int key = 0; key < kKeysInATable && table < kTables; ++key) {
        set(table * kKeysInATable + key, {});
      }
    } else if (change.kind != Change::kSwap) {
      const int index = index_of(table, change.key.bytes);
      if (change.kind == Change::kDeadline) {
        // A transaction's EXPIRE of an absent key writes nothing, and so promises nothing.
        if (next.state[index].value == 0) continue;
        set(index, {next.state[index].value, change.deadline}, /*only_deadline=*/true);
      } else {
        set(index, change.kind == Change::kPut ? entry_of(change.value, change.deadline) : Entry());
      }
    }
  }
  history_.push_back(std::move(next));
}

void Model::record(const State& state, uint64_t memory) { history_.push_back({state, {}, memory}); }

// ---- What has been promised ----

void Model::promise_changes(Time after, Time last, Promise promise) {
  for (Time time = after + 1; time <= last; ++time) {
    for (const auto& [index, only_deadline] : history_[time].changed) {
      const auto raise = [&, index = index, only_deadline = only_deadline](Floors& floors) {
        // A new deadline cannot bring back a value that was never promised.
        const Time floor = floors[index];
        if (only_deadline &&
            history_[floor].state[index].value != history_[time].state[index].value)
          return;
        floors[index] = std::max(floor, time);
      };
      raise(floors_unless_stale_);
      if (promise == Promise::kAlways) raise(floors_);
    }
  }
}

void Model::promise_state(Time time, Promise promise) {
  for (Time& floor : floors_unless_stale_) floor = std::max(floor, time);
  for (Time& floor : floors_) floor = std::max(floor, promise == Promise::kAlways ? time : 0);
  last_whole_ = std::max(last_whole_, time);
}

void Model::forget_files() { floors_ = {}; }

// ---- Checks ----

bool Model::may_have_evicted(Time since, const Load& load) const {
  // The same keys may need a few more overflow buckets in a table of another size.
  constexpr uint64_t kOverflowBuckets = 4 * sizeof(shm::Bucket);
  return load.may_evict &&
         std::ranges::any_of(std::span(history_).subspan(since), [&](const Moment& moment) {
           return moment.memory + kOverflowBuckets > load.maxmemory;
         });
}

void Model::check_key(int index, const Entry& found, Time since, const Load& load,
                      bool evicts) const {
  // Over a gap, one write's deadline may land on another's value.
  const auto any = [&](auto matches) {
    return std::ranges::any_of(std::span(history_).subspan(since),
                               [&](const Moment& moment) { return matches(moment.state[index]); });
  };
  if (is_gone(found, load.now_ms)) {
    require(evicts || any([&](const Entry& held) { return is_gone(held, load.now_ms); }),
            "{} is lost", describe(index));
  } else {
    require(any([&](const Entry& held) { return held.value == found.value; }) &&
                any([&](const Entry& held) { return held.deadline == found.deadline; }),
            "{} has come back as it was before state {} of {}", describe(index), since, now());
  }
}

void Model::check_live(const State& found, int64_t now_ms) const {
  for (int index = 0; index <= kOrder; ++index) {
    require(look_alike(found[index], state()[index], now_ms),
            "{} is not as the transaction's commands leave it", describe(index));
  }
}

void Model::check_warm(const State& found, const Load& load) const {
  const bool evicts = may_have_evicted(now(), load);
  for (int index = 0; index <= kOrder; ++index) check_key(index, found[index], now(), load, evicts);
}

void Model::check_cold(const State& found, const Load& load) const {
  const Floors& floors = load.is_stale ? floors_ : floors_unless_stale_;
  // Otherwise the files may hold keys that were never in the cache together.
  const bool is_one_instant = !load.is_stale && last_whole_ >= last_gap_;
  const Time latest = *std::ranges::max_element(floors);
  const bool evicts = is_one_instant ? may_have_evicted(latest, load) : load.may_evict;
  for (int index = 0; index <= kOrder; ++index) {
    check_key(index, found[index], floors[index], load, evicts);
  }
  if (!is_one_instant) return;
  const auto is_found = [&](const Moment& moment) {
    return std::ranges::equal(found, moment.state, [&](const Entry& one, const Entry& held) {
      return look_alike(one, held, load.now_ms) || (evicts && one.value == 0);
    });
  };
  require(std::ranges::any_of(std::span(history_).subspan(latest), is_found),
          "the keys were never in this state since state {} of {}", latest, now());
}

}  // namespace larder::simulation
