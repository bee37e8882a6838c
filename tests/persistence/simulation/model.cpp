#include "tests/persistence/simulation/model.hpp"

#include <algorithm>
#include <set>

#include "tests/persistence/simulation/random.hpp"

namespace larder::simulation {
namespace {

bool is_gone(const Entry& entry, int64_t now_ms) {
  return entry.value == 0 || entry.deadline < now_ms;
}

bool look_alike(const Entry& one, const Entry& other, int64_t now_ms) {
  return one == other || (is_gone(one, now_ms) && is_gone(other, now_ms));
}

Entry with_field(const Entry& old, std::string_view value) {
  Collection hash = old.collection != nullptr ? *old.collection : Collection{shm::Type::kHash};
  hash.put({field_for(value), value});
  return entry_of(std::move(hash), old.deadline);
}

// A large collection's leaves are divided anew when it is loaded, and may round up differently.
uint64_t growth_on_load(const store::Keyspace& keyspace, int index) {
  const std::string name = key_name(index);
  const store::Key key = keyspace.key(keyspace.database_of(index / kKeysInATable), name);
  const store::Slot slot = keyspace.dict(key.database).find(key.bytes, key.hash);
  return slot && shm::is_large(keyspace.view(slot)) ? store::item_charge(keyspace.view(slot)) / 8
                                                    : 0;
}

}  // namespace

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
        set(index, {next.state[index].value, change.deadline, next.state[index].collection},
            /*only_deadline=*/true);
      } else if (change.kind == Change::kRemove) {
        set(index, {});
      } else if (change.revision != nullptr) {
        set(index, read_entry(keyspace.segment(), index));
      } else {
        set(index, change.cause == store::Cause::kEdit ? with_field(next.state[index], change.value)
                                                       : entry_of(change.value, change.deadline));
      }
    }
  }
  for (int index = 0; index < kOrder; ++index) {
    if (next.state[index].collection != nullptr) next.memory += growth_on_load(keyspace, index);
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

// Whether a scan can have given it, leaf by leaf, during one stretch of time in which the key had a
// collection of that type: each member was there then, and none that was there throughout is lost.
bool Model::was_saved_in_parts(int index, const Collection& found, Time since) const {
  std::set<std::pair<uint64_t, uint64_t>> unseen(found.members.begin(), found.members.end());
  std::map<uint64_t, uint64_t> lacking;
  const Collection* last = nullptr;
  for (const Moment& moment : std::span(history_).subspan(since)) {
    const Collection* held = moment.state[index].collection;
    if (held != nullptr && held->type != found.type) held = nullptr;
    const Collection* before = std::exchange(last, held);
    if (held == nullptr || held == before) continue;
    if (before == nullptr && !may_mix_members_) {
      unseen = {found.members.begin(), found.members.end()};
      lacking = held->members;
    }
    std::erase_if(lacking, [&](const auto& member) {
      return found.members.contains(member.first) || !held->members.contains(member.first);
    });
    for (const auto& member : held->members) unseen.erase(member);
    if (unseen.empty() && lacking.empty()) return true;
  }
  return false;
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
    const bool was_held = any([&](const Entry& held) { return held.value == found.value; }) ||
                          (load.is_stale && found.collection != nullptr &&
                           was_saved_in_parts(index, *found.collection, since));
    require(was_held && any([&](const Entry& held) { return held.deadline == found.deadline; }),
            "{} has come back as it has not been since state {} of {}", describe(index), since,
            now());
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
