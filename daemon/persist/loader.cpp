#include "daemon/persist/loader.hpp"

#include "base/log.hpp"
#include "base/text.hpp"
#include "daemon/persist/filler.hpp"
#include "daemon/persist/replay_plan.hpp"

namespace larder::persist {
namespace {

// Until it is done, each table serves the database of the same number.
class Loader {
 public:
  Loader(const Environment& environment, const std::string& dir, commands::Engine& engine)
      : environment_(environment), dir_(dir), engine_(engine), keyspace_(engine.keyspace()) {}

  Result<Loaded> load(const Files& files) {
    Result<ReplayPlan> plan = ReplayPlan::make(
        files, std::min(keyspace_.maxmemory(), environment_.limits.replay_index),
        keyspace_.segment().id, [&](const SavedFile& file, const disk::Reader::Visit& visit) {
          return read(file, "reading", visit);
        });
    if (!plan) return with_remedy(plan.error(), dir_);

    engine_.begin_batch();
    Filler filler(engine_);
    for (const SavedFile& file : files.sequence) {
      log::notice("loading {}, {}", quote(file.path), human_size(file.whole_size));
      Result<> applied;
      const Result<> outcome = read(file, "loading", [&](std::span<const disk::Record> frame) {
        return applied = apply(frame, file.is_snapshot(), *plan, filler);
      });
      if (!outcome) return applied ? with_remedy(outcome.error(), dir_) : applied.error();
    }
    keyspace_.reorder(plan->order());
    return Loaded{expired_, filler.finish()};
  }

 private:
  static constexpr int64_t kReportIntervalUs = 1'000'000;

  Result<> read(const SavedFile& file, std::string_view verb, const disk::Reader::Visit& visit) {
    uint64_t bytes_read = 0;
    const auto report_and_visit = [&](std::span<const disk::Record> frame) {
      const int64_t now_us = environment_.clock.monotonic_us();
      engine_.evictor().set_time(now_us);
      if (now_us >= next_report_us_) {
        next_report_us_ = now_us + kReportIntervalUs;
        const std::string activity = fmt::format(
            "{} {}: {}%", verb,
            file.is_snapshot() ? "the snapshot" : fmt::format("journal {}", file.header.journal),
            bytes_read * 100 / file.whole_size);
        log::notice("{}", activity);
        environment_.on_activity(activity);
      }
      return visit(frame);
    };
    return file.read(environment_.file_system, report_and_visit, &bytes_read);
  }

  Result<> apply(std::span<const disk::Record> frame, bool in_snapshot, ReplayPlan& plan,
                 Filler& filler) {
    // Several at a time, so that their cache misses overlap.
    std::array<store::Change, 16> window;
    while (!frame.empty()) {
      size_t size = 0;
      for (; size < window.size() && !frame.empty(); frame = frame.subspan(1)) {
        const disk::Record& record = frame.front();
        const std::optional<int64_t> deadline = plan.next(record, in_snapshot);
        if (!deadline) continue;
        store::Change& change = window[size++] = {.cause = store::Cause::kLoad,
                                                  .key = keyspace_.key(record.table, record.key),
                                                  .value = record.value,
                                                  .deadline = *deadline};
        if (in_snapshot) change.access = record.word & shm::kAccessMask;
        keyspace_.dict(record.table).prefetch_bucket(change.key.hash);
      }
      for (const store::Change& change : std::span(window).first(size)) {
        if (change.deadline < keyspace_.now()) {
          drop_expired(change.key);
        } else if (Result<> stored = store(change, filler); !stored) {
          return stored;
        }
      }
    }
    return {};
  }

  // A scan can come to a key twice, and the earlier value must not stand in for the later.
  void drop_expired(const store::Key& key) {
    ++expired_;
    if (const store::Slot slot = keyspace_.find(key)) {
      keyspace_.remove(key.database, slot, store::Cause::kLoad);
    }
  }

  Result<> store(const store::Change& change, Filler& filler) {
    while (const auto refusal = filler.put(change)) {
      if (*refusal != store::Refusal::kSegmentFull &&
          keyspace_.maxmemory() < keyspace_.segment().capacity) {
        keyspace_.set_maxmemory(keyspace_.maxmemory() + keyspace_.maxmemory() / 16);
        continue;
      }
      environment_.on_activity("waiting for room on the segment's tmpfs");
      if (environment_.segments.wait_for_room()) continue;
      return Error{fmt::format(
          "the segment's tmpfs is full after {} of the saved keys, and the files have been left as "
          "they are. A client that has been idle since the last segment was removed still holds "
          "its memory: restart those that `lsof +L1` lists. Or enlarge the tmpfs, or start with "
          "fewer keys by a lower maxmemory and a policy such as allkeys-lru",
          human_size(keyspace_.used_memory()))};
    }
    return {};
  }

  const Environment& environment_;
  const std::string& dir_;
  commands::Engine& engine_;
  store::Keyspace& keyspace_;
  int64_t next_report_us_ = environment_.clock.monotonic_us() + kReportIntervalUs;
  uint64_t expired_ = 0;
};

}  // namespace

Result<Loaded> load(const Environment& environment, const std::string& dir, const Files& files,
                    commands::Engine& engine) {
  environment.on_activity("loading the files");
  return Loader(environment, dir, engine).load(files);
}

}  // namespace larder::persist
