// A keyspace that is killed at every crash point. A kill leaves the segment's bytes and nothing
// else, so a copy taken at a point is what a successor would find.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "daemon/store/keyspace.hpp"
#include "tests/support/stored_members.hpp"

namespace larder::crash {

// Grants no more than is needed, which keeps the copies small.
class Memory final : public store::Backing {
 public:
  static constexpr uint64_t kCapacity = 4 << 20;

  bool reserve(uint64_t /*begin*/, uint64_t end) override { return !full && end % (2 << 20) != 0; }
  shm::Header& segment() const { return *reinterpret_cast<shm::Header*>(bytes_->data); }
  std::string_view image() const;
  void restore(std::string_view image) { image.copy(bytes_->data, kCapacity); }

  bool full = false;

 private:
  struct alignas(4096) Bytes {
    char data[kCapacity];
  };
  std::unique_ptr<Bytes> bytes_ = std::make_unique<Bytes>();
};

struct Entry {
  std::string value;
  int64_t deadline;
  shm::Access access;
  support::Members members{};  // in place of a value
};
using Name = std::pair<int, std::string>;  // database and key
using Contents = std::map<Name, Entry>;

class Writer final : private store::Listener, private store::Policy {
 public:
  Writer();

  store::Keyspace& keyspace() const { return *keyspace_; }
  store::Dict& dict() const { return keyspace_->dict(0); }
  store::Key key(std::string_view bytes, int database = 0) const {
    return keyspace_->key(database, bytes);
  }
  store::Slot find(std::string_view bytes) const { return keyspace_->find(key(bytes)); }

  // These throw if they are refused.
  void commit(std::vector<store::Change> batch);
  void put(std::string_view name, std::string_view value, int64_t deadline = shm::kNoDeadline,
           int database = 0);
  void remove(std::string_view name);
  void finish_background_work();

  // Runs `operation`, and throws unless all of this holds at each of its crash points:
  //  - a reader finds each key as it was before the commit under way, or as it is after (or, if
  //    a batch puts it more than once, as one of those puts left it);
  //  - recovery gives all of the one or all of the other, with a clean audit;
  //  - it never takes back what a reader could see, or what an earlier kill would have kept;
  //  - the same, with the same outcome, when recovery is itself killed at any of its points.
  void kill_everywhere(const std::function<void()>& operation);
  // For an operation that changes the contents: kills must also fall on both sides of the change.
  void kill_change(const std::function<void()>& operation);

  struct Tally {
    int undone = 0;   // kills that recovered to the state before
    int done = 0;     // and to a different state after
    int redone = 0;   // of those, the ones where readers had yet to see some of it
    int batches = 0;  // kills that left a pending batch
  };
  const Tally& tally() const { return tally_; }

  Memory memory;
  bool evicts = false;

 private:
  class Transition;
  struct Commit {
    Contents after;
    std::multimap<Name, Entry> puts;
  };

  void on_commit(std::span<const store::Change> batch) override;
  Scope scope(int /*partition*/) const override {
    return evicts ? Scope::kAllKeys : Scope::kNothing;
  }
  bool evict_one(int partition) override;
  shm::Access on_insert(const store::Key& /*key*/, std::optional<shm::Access> brought) override {
    return brought ? *brought : ++accesses_;
  }
  shm::Access on_access(shm::Access /*access*/) override { return ++accesses_; }
  shm::Access on_overwrite(shm::Access /*access*/) override { return ++accesses_; }

  bool check_kill(std::string_view image, const Transition& transition);

  std::unique_ptr<store::Keyspace> keyspace_;
  Memory successor_;
  Contents contents_;
  std::vector<Commit> history_;  // during kill_everywhere(): at first, and after each commit
  shm::Access accesses_ = 0;
  Tally tally_;
};

}  // namespace larder::crash
