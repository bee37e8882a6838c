#include "tests/persistence/crash/writer.hpp"

#include <algorithm>
#include <stdexcept>

#include "shm/lookup.hpp"

namespace larder::crash {
namespace {

using store::Change;

std::function<void()> at_crash_point;

void require(bool holds, const char* otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

// Calls visit() at each crash point of `operation` and at its end.
void visit_points(const std::function<void()>& operation, const std::function<void()>& visit) {
  struct Disarm {
    ~Disarm() { at_crash_point = nullptr; }
  } disarm;
  at_crash_point = visit;
  operation();
  visit();
}

std::unique_ptr<store::Keyspace> recover(Memory& memory) {
  auto opened = store::Keyspace::open(memory.segment(), memory);
  if (!opened) throw std::runtime_error("recovery failed: " + opened.error().message);
  return std::move(*opened);
}

void audit(store::Keyspace& keyspace) {
  const Result<> sound = keyspace.audit();
  if (!sound) throw std::runtime_error("the audit failed: " + sound.error().message);
}

struct StoppedClock final : store::Clock {
  int64_t unix_ms() const override { return 0; }
  int64_t monotonic_us() const override { return 0; }
};

}  // namespace

std::string_view Memory::image() const {
  return {bytes_->data, segment().high_water * shm::kRefUnit + shm::kPageSize};
}

// The contents on either side of one commit.
class Writer::Transition {
 public:
  // Both are true if the commit changes nothing, and neither in the middle of a batch.
  struct Match {
    bool before = true;
    bool after = true;

    bool operator==(const Match&) const = default;
  };

  Transition(const Contents& before, const Commit& commit)
      : puts_(commit.puts), size_before_(before.size()), size_after_(commit.after.size()) {
    const Contents& after = commit.after;
    for (const auto& [name, entry] : before) {
      const auto later = after.find(name);
      keys_.push_back({&name, &entry, later == after.end() ? nullptr : &later->second});
    }
    for (const auto& [name, entry] : after) {
      if (!before.contains(name)) keys_.push_back({&name, nullptr, &entry});
    }
  }

  Match read(const shm::Header& segment) const {
    static std::array<char, 1 << 16> value;
    Match match;
    for (const Key& key : keys_) {
      const std::string& bytes = key.name->second;
      shm::Found found;
      const shm::Lookup lookup =
          shm::look_up(segment, key.name->first, bytes, shm::hash_key(bytes, segment.hash_seed),
                       value.data(), value.size(), found);
      require(lookup != shm::Lookup::kRaced, "a dead writer blocks a reader");
      const bool is_string = found.type == shm::Type::kString;
      const support::Members members =
          is_string ? support::Members() : support::stored_members(segment, key.name->first, bytes);
      const auto is = [&](const Entry* entry) {
        if (lookup == shm::Lookup::kAbsent) return entry == nullptr;
        // A write that replaces only a leaf is counted as an access just afterwards.
        const bool has_earlier_access =
            !is_string && key.before != nullptr && key.before->access == found.access;
        return entry != nullptr && entry->deadline == found.deadline &&
               (entry->access == found.access || has_earlier_access) && entry->members == members &&
               entry->value == std::string_view(value.data(), is_string ? found.value_size : 0);
      };
      const Match own{is(key.before), is(key.after)};
      if (!own.before && !own.after) {
        const auto [first, last] = puts_.equal_range(*key.name);
        require(std::any_of(first, last, [&](const auto& put) { return is(&put.second); }),
                "a reader finds a key as it never was");
      }
      match = {match.before && own.before, match.after && own.after};
    }
    return match;
  }

  Match inspect(store::Keyspace& keyspace) const {
    audit(keyspace);
    const Match match = read(keyspace.segment());
    require(match.before || match.after, "recovery left part of a commit");
    require(keyspace.size() == (match.after ? size_after_ : size_before_), "there are stray keys");
    return match;
  }

 private:
  struct Key {
    const Name* name;
    const Entry* before;
    const Entry* after;
  };

  const std::multimap<Name, Entry>& puts_;
  std::vector<Key> keys_;
  size_t size_before_;
  size_t size_after_;
};

Writer::Writer() {
  store::format_segment(memory.segment(), 1, Memory::kCapacity, 1);
  keyspace_ = recover(memory);
  keyspace_->set_policy(*this);
  keyspace_->set_maxmemory(Memory::kCapacity);
  keyspace_->add_listener(*this);
}

void Writer::commit(std::vector<Change> batch) {
  require(!keyspace_->commit(batch), "a write was refused");
}

void Writer::put(std::string_view name, std::string_view value, int64_t deadline, int database) {
  commit({{.key = key(name, database), .value = value, .deadline = deadline}});
}

void Writer::remove(std::string_view name) {
  keyspace_->remove(0, find(name), store::Cause::kDelete);
}

void Writer::finish_background_work() { keyspace_->step(store::Budget(StoppedClock(), 1)); }

bool Writer::evict_one(int /*partition*/) {
  if (!evicts || contents_.empty()) return false;
  const Name victim = contents_.begin()->first;
  keyspace_->remove(victim.first, keyspace_->find(key(victim.second, victim.first)),
                    store::Cause::kEvicted);
  return true;
}

void Writer::on_commit(std::span<const Change> batch) {
  std::multimap<Name, Entry> puts;
  for (const Change& change : batch) {
    const Name name(change.key.database, change.key.bytes);
    if (change.kind == Change::kPut) {
      contents_[name] = {std::string(change.value), change.deadline, change.access.value()};
      if (change.revision != nullptr) {
        contents_[name].members =
            support::stored_members(memory.segment(), name.first, name.second);
      }
      puts.emplace(name, contents_[name]);
    } else if (change.kind == Change::kRemove) {
      contents_.erase(name);
    } else if (change.kind == Change::kDeadline) {
      if (change.existed) contents_.at(name).deadline = change.deadline;
    } else if (change.kind == Change::kClear) {
      std::erase_if(contents_, [&](const auto& each) { return each.first.first == name.first; });
    } else {
      for (const auto& [old, entry] : std::exchange(contents_, {})) {
        const bool moves = old.first == name.first || old.first == change.other_database;
        const int database = moves ? name.first + change.other_database - old.first : old.first;
        contents_[{database, old.second}] = entry;
      }
    }
  }
  if (!history_.empty()) history_.push_back({contents_, puts});
}

void Writer::kill_everywhere(const std::function<void()>& operation) {
  // By the number of commits before them. Points with the same bytes are the same kill.
  std::map<size_t, std::vector<std::string>> kills;
  history_ = {{contents_, {}}};
  visit_points(operation, [&] {
    std::vector<std::string>& images = kills[history_.size() - 1];
    if (images.empty() || images.back() != memory.image()) images.emplace_back(memory.image());
  });
  history_.push_back({contents_, {}});
  const std::vector<Commit> history = std::exchange(history_, {});

  for (const auto& [commits, images] : kills) {
    const Transition transition(history[commits].after, history[commits + 1]);
    bool committed = false;
    for (size_t point = 0; point < images.size(); ++point) {
      try {
        const bool kept = check_kill(images[point], transition);
        require(kept || !committed, "recovery undid what an earlier kill kept");
        committed = kept;
      } catch (const std::runtime_error& fault) {
        throw std::runtime_error("commit " + std::to_string(commits) + ", point " +
                                 std::to_string(point) + ": " + fault.what());
      }
    }
  }
  audit(*keyspace_);
}

void Writer::kill_change(const std::function<void()>& operation) {
  const Tally earlier = tally_;
  kill_everywhere(operation);
  require(tally_.undone > earlier.undone && tally_.done > earlier.done,
          "the kills all fell on one side of the change");
}

// Whether the commit survives.
bool Writer::check_kill(std::string_view image, const Transition& transition) {
  successor_.restore(image);
  const Transition::Match seen = transition.read(successor_.segment());
  tally_.batches += successor_.segment().pending_batch != 0;

  std::unique_ptr<store::Keyspace> recovered;
  std::vector<std::string> second_kills;
  visit_points([&] { recovered = recover(successor_); },
               [&] {
                 if (second_kills.empty() || second_kills.back() != successor_.image()) {
                   second_kills.emplace_back(successor_.image());
                 }
               });
  const Transition::Match outcome = transition.inspect(*recovered);
  require(seen.before || outcome.after, "recovery took back what a reader saw");
  tally_.undone += !outcome.after;
  tally_.done += !outcome.before;
  tally_.redone += outcome.after && !seen.after;

  for (const std::string& second : second_kills) {
    successor_.restore(second);
    require(transition.read(successor_.segment()).before || outcome.after,
            "recovery showed a reader what it then took back");
    require(transition.inspect(*recover(successor_)) == outcome,
            "killing recovery changed its outcome");
  }
  return outcome.after;
}

}  // namespace larder::crash

void larder::store::crash_point() {
  if (crash::at_crash_point) crash::at_crash_point();
}
