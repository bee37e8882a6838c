#include "daemon/persist/loader.hpp"

#include <limits>

#include "base/log.hpp"
#include "base/text.hpp"
#include "disk/reader.hpp"

namespace larder::persist {
namespace {

using disk::Record;
using store::Cause;
using store::Change;

constexpr size_t kWindow = 16;
constexpr int64_t kProgressIntervalUs = 1'000'000;

// Until it is done, each table serves the database of the same number.
class Loader {
 public:
  Loader(commands::Engine& engine, bool has_journals)
      : engine_(engine),
        keyspace_(engine.keyspace()),
        now_(engine.clock().unix_ms()),
        // A journal may yet extend a deadline that has passed, so then nothing expires until the
        // end.
        horizon_(has_journals ? std::numeric_limits<int64_t>::min() : now_),
        maxmemory_(keyspace_.maxmemory()) {
    keyspace_.set_now(horizon_);
  }

  Result<> apply(std::span<const Record> frame, bool has_access) {
    std::array<store::Key, kWindow> keys;
    for (size_t size = 0; !frame.empty(); frame = frame.subspan(size)) {
      size = std::min(frame.size(), kWindow);
      for (size_t i = 0; i < size; ++i) {
        keys[i] = keyspace_.key(frame[i].table, frame[i].key);
        keyspace_.dict(frame[i].table).prefetch_bucket(keys[i].hash);
      }
      for (size_t i = 0; i < size; ++i) {
        if (Result<> applied = apply(frame[i], keys[i], has_access); !applied) return applied;
      }
    }
    return {};
  }

  void set_order(uint64_t order) { order_ = order; }

  Loaded finish() {
    keyspace_.set_now(now_);
    keyspace_.reorder(order_);
    for (int database = 0; database < shm::kDatabases; ++database) {
      store::Expires& expires = keyspace_.dict(database).expires();
      for (auto due = expires.next_due(0, now_); due; due = expires.next_due(*due + 1, now_)) {
        keyspace_.expire_bucket(database, *due);
      }
    }
    keyspace_.set_maxmemory(maxmemory_);
    while (keyspace_.has_work()) engine_.step(kProgressIntervalUs);
    return {skipped_ + keyspace_.statistics().expired, dropped_ + keyspace_.statistics().evicted};
  }

 private:
  Result<> apply(const Record& record, const store::Key& key, bool has_access) {
    if (record.kind == Record::kOrder) {
      order_ = record.word;
    } else if (record.kind == Record::kClear) {
      keyspace_.clear(record.table);
    } else if (record.kind == Record::kPut && record.deadline >= horizon_) {
      Change change{
          .cause = Cause::kLoad, .key = key, .value = record.value, .deadline = record.deadline};
      if (has_access) change.access = record.word & shm::kAccessMask;
      return put(change);
    } else {
      skipped_ += record.kind == Record::kPut;
      const store::Slot slot = keyspace_.find(key);
      if (slot && record.kind == Record::kDeadline) {
        keyspace_.set_deadline(key, slot, record.deadline);
      } else if (slot) {
        keyspace_.remove(key.database, slot, Cause::kLoad);
      }
    }
    return {};
  }

  Result<> put(Change& change) {
    while (const auto refusal = keyspace_.commit({&change, 1})) {
      if (engine_.evictor().may_evict(change.deadline)) {
        // It would have been the next victim. An older value must not stand in for it.
        ++dropped_;
        change.kind = Change::kRemove;
      } else if (*refusal != store::Refusal::kSegmentFull &&
                 keyspace_.maxmemory() < keyspace_.segment().capacity) {
        keyspace_.set_maxmemory(keyspace_.maxmemory() + keyspace_.maxmemory() / 16);
      } else {
        return Error{
            "the saved keys do not fit the segment's tmpfs, and maxmemory-policy may not "
            "evict them; enlarge the tmpfs, or choose a policy such as allkeys-lru"};
      }
    }
    return {};
  }

  commands::Engine& engine_;
  store::Keyspace& keyspace_;
  int64_t now_;
  int64_t horizon_;
  uint64_t maxmemory_;
  uint64_t order_ = shm::kInitialOrder;
  uint64_t skipped_ = 0;
  uint64_t dropped_ = 0;
};

}  // namespace

Result<Loaded> load(const std::string& dir, const Files& files, commands::Engine& engine,
                    const std::function<void()>& on_progress) {
  Loader loader(engine, !files.journals.empty());
  std::vector<std::string> paths = files.journals;
  if (files.snapshot) {
    paths.insert(paths.begin(), snapshot_path(dir));
    loader.set_order(files.snapshot->order);
  }
  int64_t next_report_us = engine.clock().monotonic_us() + kProgressIntervalUs;
  for (const std::string& path : paths) {
    Result<disk::Reader> reader = disk::Reader::open(path);
    if (!reader) return with_remedy(reader.error(), dir);
    const bool is_snapshot = reader->header().kind == disk::FileKind::kSnapshot;
    log::notice("loading {}, {}", quote(path), human_size(reader->size()));
    Result<> applied;
    const Result<> read = reader->read([&](std::span<const Record> frame) {
      const int64_t now_us = engine.clock().monotonic_us();
      engine.evictor().set_time(now_us);
      if (now_us >= next_report_us) {
        next_report_us = now_us + kProgressIntervalUs;
        log::notice("loading {}: {}%", quote(path), reader->offset() * 100 / reader->size());
        on_progress();
      }
      return applied = loader.apply(frame, is_snapshot);
    });
    if (!read) return applied ? with_remedy(read.error(), dir) : applied.error();
  }
  return loader.finish();
}

}  // namespace larder::persist
