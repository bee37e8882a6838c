// What every local read does, whatever it asks of its key: freshness, deadlines, races, touches and
// counts. What it asks is a Query, which has:
//
//   void read(shm::BucketVisit&, const shm::ItemView&)   looks at the key's item, or at garbage
//   Status answer(const shm::Found&)                     once the last read() is known to be right
//   static constexpr bool kIsAccess                      for eviction, and for a recording
#pragma once

#include "client/src/access_report.hpp"
#include "client/src/arguments.hpp"
#include "shm/collection.hpp"
#include "shm/lookup.hpp"

namespace larder::client {

// A reader that loses this many races for one key asks the daemon, which races with nobody.
inline constexpr int kMaxAttempts = 16;

// Statuses that a local read has no other use for. Neither reaches the caller.
inline constexpr Status kAskTheDaemon = Status::kIncompatible;
inline constexpr Status kLookAgain = Status::kOutcomeUnknown;

// The precise clocks stall the pipeline, so these two first ask a cheap one that lags.
inline bool may_have_passed(int64_t deadline) {
  constexpr int64_t kMarginMs = 2000;
  return deadline != shm::kNoDeadline && deadline < int64_t{std::time(nullptr)} * 1000 + kMarginMs;
}

inline bool has_lapsed(int64_t fresh_until) {
  constexpr int64_t kMarginMs = 100;
  return fresh_until < clock_ms(CLOCK_MONOTONIC_COARSE) + kMarginMs &&
         fresh_until <= clock_ms(CLOCK_MONOTONIC);
}

// These two return a constant, so that the usual path need not test for what fail() returns.
inline Status too_stale() {
  fail(Status::kUnavailable, {"this database's upstream, or larderd, has been silent for longer "
                              "than max-stale; see larder-cli info upstream"});
  return Status::kUnavailable;
}

inline Status wrong_type(shm::Type type) {
  const bool is_known = type == shm::Type::kString || shm::is_collection(type);
  fail(Status::kWrongType,
       {"WRONGTYPE the key holds a ", is_known ? shm::name_of(type) : "newer type",
        "; use the calls for that type, or delete the key"});
  return Status::kWrongType;
}

// Makes the thread's view current. A session cannot wait for that, so its view may be left without
// a segment, and the read then goes through the daemon.
inline Status prepare_to_read(const larder_client& client, ThreadState& thread) {
  if (thread.is_ready_to_read()) [[likely]] {
    return Status::kOk;
  }
  if (client.session() == nullptr) return thread.ready_to_read();
  thread.try_ready_to_read();
  return Status::kOk;
}

struct WantedKey {
  int database;
  std::string_view bytes;
  uint64_t hash;  // for the segment in view
};

inline void report_read(const ThreadState& thread, const WantedKey& key, shm::AccessReport report) {
  if (thread.is_rereading()) return;
  report.database = static_cast<uint8_t>(key.database);
  report_access(*thread.view().segment, thread.recording_slot(), report, key.bytes, key.hash);
}

// Only the later attempts at a read can report it to a recording. They are out of line, and during
// a recording the first attempt leaves every read to them. So the usual path has no code for it.
enum class Attempt { kFirst, kLater };

// A hit needs a time from after the lookup. A miss needs one from before it: otherwise the key
// could have been renewed in between, and have been there throughout.
template <Attempt kAttempt, class Query>
Status attempt_read(ThreadState& thread, WantedKey key, Query& query, int64_t& before_lookup) {
  constexpr bool kReports = Query::kIsAccess && kAttempt == Attempt::kLater;
  const shm::Header& segment = *thread.view().segment;
  // Acquire: pairs with Keyspace::set_fresh_until(); the copies dropped before it are not found.
  int64_t fresh_until = segment.fresh_until[key.database].load(std::memory_order_acquire);
  if constexpr (Query::kIsAccess && kAttempt == Attempt::kFirst) {
    // A recording makes it negative, so that one test serves for both of these rare cases.
    fresh_until |= segment.recording.load(std::memory_order_relaxed);
  }
  const bool has_upstream = fresh_until != shm::kNoUpstream;
  shm::BucketVisit visit(segment);
  const shm::Bucket* home = visit.locate(shm::table_of(visit.order(), key.database), key.hash);
  if (has_upstream) {
    if (kAttempt == Attempt::kFirst && fresh_until < 0) return kLookAgain;
    __builtin_prefetch(home);  // the clock is read while it comes
    if (has_lapsed(fresh_until)) [[unlikely]] {
      // If the time has been renewed meanwhile, it was this reader that was paused.
      const int64_t latest = segment.fresh_until[key.database].load(std::memory_order_relaxed);
      return latest != fresh_until ? kLookAgain : too_stale();
    }
  }
  shm::Found found;
  uint32_t size = 0;
  const shm::Lookup outcome =
      shm::look_up(visit, key.bytes, key.hash, found, [&](const shm::ItemView& item) {
        query.read(visit, item);
        if constexpr (kReports) size = shm::reported_size(item);
      });
  if (outcome == shm::Lookup::kRaced) [[unlikely]] {
    return kLookAgain;
  }
  const shm::ReadReports& reports = thread.reports();
  if (outcome == shm::Lookup::kAbsent || found.deadline < before_lookup) {
    if (outcome == shm::Lookup::kFound) {
      thread.toucher().on_expired(*reports.touches, key.database, key.hash, found.deadline);
    }
    if (has_upstream) return kAskTheDaemon;
    if constexpr (kReports) report_read(thread, key, {.kind = shm::AccessReport::kMiss});
    if (!thread.is_rereading()) add_one(*reports.misses);
    return Status::kMiss;
  }
  if (may_have_passed(found.deadline)) [[unlikely]] {
    before_lookup = clock_ms(CLOCK_REALTIME);
    if (found.deadline < before_lookup) return kLookAgain;
  }
  const Status status = query.answer(found);
  // The caller will ask again, and that is the access that counts.
  if (status == Status::kBufferTooSmall) return status;
  // As in Redis, the key is a hit even if it has another type, or lacks the member.
  if constexpr (Query::kIsAccess) {
    thread.toucher().on_hit(*reports.touches, segment.access, key.database, key.hash, found.access);
  }
  if constexpr (kReports) report_read(thread, key, {.deadline = found.deadline, .size = size});
  add_one(*reports.hits);
  return status;
}

// Out of line, so that the usual case, in which the first attempt succeeds, does not pay for saving
// the registers that a loop needs.
template <class Query>
[[gnu::noinline]] Status read_again(ThreadState& thread, const WantedKey& key, Query& query,
                                    int64_t before_lookup) {
  for (int attempt = 1; attempt < kMaxAttempts; ++attempt) {
    const Status status = attempt_read<Attempt::kLater>(thread, key, query, before_lookup);
    if (status != kLookAgain) return status;
  }
  return kAskTheDaemon;
}

// Calls out_of_line(copy), and then takes the copy over. The object itself can stay in registers
// on the usual path, since its address is never passed on.
template <class T, class OutOfLine>
Status with_copy_of(T& object, OutOfLine out_of_line) {
  T copy = object;
  const Status status = out_of_line(copy);
  object = copy;
  return status;
}

// The state is ready to read, and has a segment.
template <class Query>
Status read_key(ThreadState& thread, WantedKey key, Query& query) {
  int64_t before_lookup = 0;
  const Status status = attempt_read<Attempt::kFirst>(thread, key, query, before_lookup);
  if (status != kLookAgain) [[likely]] {
    return status;
  }
  return with_copy_of(
      query, [&](Query& copy) { return read_again(thread, WantedKey(key), copy, before_lookup); });
}

}  // namespace larder::client
