#include "daemon/commands/recording.hpp"

#include "daemon/commands/command_table.hpp"
#include "shm/random.hpp"

namespace larder::commands {
namespace {

using shm::AccessReport;

// Checking this many words of reports takes about half a millisecond.
constexpr size_t kFullBatchWords = (512 << 10) / sizeof(uint64_t);
// What the daemon holds for a slow recorder. Further reports are lost.
constexpr size_t kMaxHeldWords = (16 << 20) / sizeof(uint64_t);

}  // namespace

Recording::Recording(store::Keyspace& keyspace, const store::Clock& clock)
    : keyspace_(keyspace), clock_(clock) {
  // The last daemon may have been killed during a recording.
  keyspace_.segment().recording.store(0, std::memory_order_relaxed);
}

// ---- Starting and ending ----

bool Recording::start(Completion& recorder, uint32_t one_in, store::Databases databases) {
  cancel_if_abandoned();
  if (phase_ != Phase::kOff) return false;
  phase_ = Phase::kClearing;
  recorder_ = recorder.weak_from_this();
  polled_us_ = clock_.monotonic_us();
  sample_ = {.one_in = one_in,
             .salt = shm::Random(polled_us_).below(1 << shm::KeySample::kSaltBits),
             .databases = databases.bits,
             .is_on = 1};
  return true;
}

void Recording::switch_on() {
  phase_ = Phase::kOn;
  totals_ = {};
  started_us_ = settled_us_ = clock_.monotonic_us();
  keyspace_.add_listener(*this);
  keyspace_.segment().recording.store(sample_.word(), std::memory_order_relaxed);
}

void Recording::switch_off() {
  keyspace_.segment().recording.store(0, std::memory_order_relaxed);
  keyspace_.remove_listener(*this);
  stopped_us_ = clock_.monotonic_us();
}

void Recording::stop() {
  if (phase_ == Phase::kClearing) {
    totals_ = {};
    started_us_ = stopped_us_ = settled_us_;
    phase_ = Phase::kDone;
  } else if (phase_ == Phase::kOn) {
    switch_off();
    // The sweep under way has passed queues that have had reports since.
    sweep_began_us_.reset();
    phase_ = Phase::kDraining;
  }
}

void Recording::cancel() {
  if (phase_ == Phase::kOn) switch_off();
  phase_ = Phase::kOff;
  recorder_.reset();
  reports_ = std::vector<uint64_t>();
  sweep_began_us_.reset();
}

void Recording::cancel_if_abandoned() {
  if (phase_ == Phase::kOff) return;
  if (recorder_.expired() || clock_.monotonic_us() - polled_us_ > kPatienceUs) cancel();
}

// ---- Gathering ----

Recording::Batch Recording::poll() {
  polled_us_ = clock_.monotonic_us();
  const bool starts_afresh = !sweep_began_us_;
  if (starts_afresh) sweep_began_us_ = polled_us_;
  if (phase_ != Phase::kDone && (!sweep_ || sweep_(starts_afresh))) end_sweep();
  if (phase_ == Phase::kClearing) return {};

  const store::Databases recorded{static_cast<uint32_t>(sample_.databases)};
  const uint64_t used =
      recorded.has_several() ? keyspace_.used_memory() : keyspace_.used_memory(*recorded.begin());
  totals_.used_memory = std::max(totals_.used_memory, used);
  Batch batch{.is_last = phase_ == Phase::kDone,
              .elapsed_us = (is_on() ? clock_.monotonic_us() : stopped_us_) - started_us_,
              .settled_us = settled_us_ - started_us_,
              .totals = totals_,
              .reports = std::exchange(reports_, {})};
  if (batch.is_last) cancel();
  return batch;
}

void Recording::end_sweep() {
  settled_us_ = std::exchange(sweep_began_us_, std::nullopt).value();
  if (phase_ == Phase::kClearing) switch_on();
  if (phase_ == Phase::kDraining) phase_ = Phase::kDone;
}

bool Recording::has_full_batch() const { return reports_.size() >= kFullBatchWords; }

bool Recording::add_reports(std::string_view packed) {
  const int64_t now_us = clock_.monotonic_us();
  while (!packed.empty()) {
    std::optional<shm::UnpackedReport> taken = shm::take_report(packed);
    if (!taken || taken->report.kind > AccessReport::kMiss ||
        !sample_.covers(taken->report.database)) {
      return false;
    }
    // The client may have been paused since it read the clock, or be in another time namespace.
    taken->report.time_us = std::clamp(taken->report.time_us, settled_us_, now_us);
    append(taken->report, taken->key, /*hash=*/0);
  }
  return true;
}

void Recording::append(const AccessReport& report, std::string_view key, uint64_t hash) {
  if (reports_.size() >= kMaxHeldWords) return void(++totals_.lost);
  AccessReport timed = report;
  timed.time_us -= started_us_;
  const shm::PackedReport packed(timed, key, hash);
  reports_.insert(reports_.end(), packed.words().begin(), packed.words().end());
}

// ---- The daemon's own reports ----

void Recording::report(const store::Key& key, AccessReport report) {
  if (!is_on() || !sample_.covers(key.database)) return;
  totals_.reads += report.kind <= AccessReport::kMiss;
  totals_.misses += report.kind == AccessReport::kMiss;
  totals_.hit_bytes += report.kind == AccessReport::kHit ? report.size : 0;
  if (report.kind < AccessReport::kFlush && !sample_.holds(key.hash)) return;
  report.time_us = clock_.monotonic_us();
  report.database = static_cast<uint8_t>(key.database);
  append(report, key.bytes, key.hash);
}

void Recording::report_read(const store::Key& key, const Entry& entry) {
  if (is_rereading_) return;
  if (!entry) return report(key, {.kind = AccessReport::kMiss});
  // A collection that a transaction is editing has no size yet. Its commit will report one.
  const size_t size = entry.item()            ? shm::reported_size(*entry.item())
                      : entry.is_collection() ? 0
                                              : entry.size();
  report(key, {.deadline = entry.deadline(), .size = static_cast<uint32_t>(size)});
}

Recording::Done Recording::reporting_fetch(const store::Key& key, Done done) {
  if (!is_on() || is_rereading_) return done;
  return [this, key, bytes = std::string(key.bytes), done = std::move(done)](const Reply& reply) {
    const store::Key kept{key.database, bytes, key.hash};
    if (reply.status != Status::kBufferTooSmall) report(kept, {.kind = AccessReport::kMiss});
    if (reply.status == Status::kOk) {
      report(kept, {.deadline = reply.deadline,
                    .size = static_cast<uint32_t>(reply.data.size()),
                    .kind = AccessReport::kSet});
    }
    done(reply);
  };
}

void Recording::report_forwarded(const Request& request) {
  if (!is_on()) return;
  if (request.command == nullptr) return report_read(request.key, {});
  request.command->for_each_key(request.words, [&](std::string_view name) {
    report_read(keyspace_.key(request.key.database, name), {});
  });
}

void Recording::on_commit(std::span<const store::Change> batch) {
  for (const store::Change& change : batch) report_change(change);
}

void Recording::report_change(const store::Change& change) {
  using store::Cause;
  using store::Change;
  const store::Key& key = change.key;
  // A replay expires and evicts keys by itself. A fetched string is reported after its miss.
  if (change.cause == Cause::kExpired || change.cause == Cause::kEvicted ||
      (change.cause == Cause::kFetched && change.revision == nullptr)) {
    return;
  }
  switch (change.kind) {
    case Change::kPut: {
      auto size = static_cast<uint32_t>(change.value.size());
      if (change.revision != nullptr && sample_.holds(key.hash)) {
        // Not Keyspace::find(), which may write.
        const store::Slot slot = keyspace_.dict(key.database).find(key.bytes, key.hash);
        size = slot ? shm::reported_size(keyspace_.view(slot)) : 0;
      }
      return report(key, {.deadline = change.deadline, .size = size, .kind = AccessReport::kSet});
    }
    // Even if the key was absent, since a larger cache might have held it.
    case Change::kRemove: return report(key, {.kind = AccessReport::kDelete});
    case Change::kDeadline:
      return report(key, {.deadline = change.deadline, .kind = AccessReport::kExpire});
    case Change::kClear: return report(key, {.kind = AccessReport::kFlush});
    case Change::kSwap: {
      // If only one of the two is recorded, all that the log can say is that its keys are gone.
      const int other = change.other_database;
      if (sample_.covers(key.database) && sample_.covers(other)) {
        return report(key, {.size = static_cast<uint32_t>(other), .kind = AccessReport::kSwap});
      }
      report(key, {.kind = AccessReport::kFlush});
      return report({other, {}}, {.kind = AccessReport::kFlush});
    }
  }
}

}  // namespace larder::commands
