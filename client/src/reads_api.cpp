// The C API: local reads.
#include "client/src/arguments.hpp"
#include "client/src/daemon_reads.hpp"
#include "shm/lookup.hpp"

using namespace larder;
using namespace larder::client;

namespace {

// A reader that loses this many races for one key asks the daemon, which cannot lose.
constexpr int kMaxAttempts = 16;
constexpr size_t kBatchWindow = 32;

void add_one(std::atomic<uint64_t>& own_counter) {
  own_counter.store(own_counter.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

// The precise clocks stall the pipeline, so these two first ask a cheap one that lags.
bool may_have_passed(int64_t deadline) {
  constexpr int64_t kMarginMs = 2000;
  return deadline != shm::kNoDeadline && deadline < int64_t{std::time(nullptr)} * 1000 + kMarginMs;
}

bool has_lapsed(int64_t fresh_until) {
  constexpr int64_t kMarginMs = 100;
  return fresh_until < clock_ms(CLOCK_MONOTONIC_COARSE) + kMarginMs &&
         fresh_until <= clock_ms(CLOCK_MONOTONIC);
}

Status too_stale() {
  return fail(Status::kUnavailable, {"this database's upstream, or larderd, has been silent for "
                                     "longer than max-stale; see larder-cli info upstream"});
}

// Statuses that a local read has no other use for. Neither reaches the caller.
constexpr Status kAskTheDaemon = Status::kIncompatible;
constexpr Status kLookAgain = Status::kOutcomeUnknown;

// A hit needs a time from after the lookup. A miss needs one from before it: otherwise the key
// could have been renewed in between, and have been there throughout.
template <Purpose kPurpose>
Status attempt_read(ThreadState& thread, int database, uint64_t hash, larder_read& read,
                    int64_t& before_lookup) {
  const shm::Header& segment = *thread.view().segment;
  // Acquire: pairs with Keyspace::set_fresh_until(); the copies dropped before it are not found.
  const int64_t fresh_until = segment.fresh_until[database].load(std::memory_order_acquire);
  const bool has_upstream = fresh_until != shm::kNoUpstream;
  shm::BucketVisit visit(segment);
  const shm::Bucket* home = visit.locate(shm::table_of(visit.order(), database), hash);
  if (has_upstream) {
    __builtin_prefetch(home);  // the clock is read while it comes
    if (has_lapsed(fresh_until)) [[unlikely]] {
      // If the time has been renewed meanwhile, it was this reader that was paused.
      const int64_t latest = segment.fresh_until[database].load(std::memory_order_relaxed);
      return latest != fresh_until ? kLookAgain : too_stale();
    }
  }
  shm::Found found;
  const shm::Lookup outcome = shm::look_up(visit, bytes_at(read.key, read.key_len), hash,
                                           static_cast<char*>(read.buf), read.cap, found);
  if (outcome == shm::Lookup::kRaced) [[unlikely]] {
    return kLookAgain;
  }
  const shm::ReadReports& reports = thread.reports();
  if (outcome == shm::Lookup::kAbsent || found.deadline < before_lookup) {
    if (outcome == shm::Lookup::kFound) {
      thread.toucher().on_expired(*reports.touches, database, hash, found.deadline);
    }
    if (has_upstream) return kAskTheDaemon;
    add_one(*reports.misses);
    return Status::kMiss;
  }
  if (may_have_passed(found.deadline)) [[unlikely]] {
    before_lookup = clock_ms(CLOCK_REALTIME);
    if (found.deadline < before_lookup) return kLookAgain;
  }
  read.len = found.value_size;
  read.deadline_ms = found.deadline;
  if constexpr (kPurpose == Purpose::kValue) {
    // The caller will ask again, and that is the access that counts.
    if (found.value_size > read.cap) return Status::kBufferTooSmall;
    thread.toucher().on_hit(*reports.touches, segment.access, database, hash, found.access);
  }
  add_one(*reports.hits);
  return Status::kOk;
}

// Out of line: inside a loop, the first attempt would spill what the others might need.
template <Purpose kPurpose>
[[gnu::noinline]] Status read_again(ThreadState& thread, int database, uint64_t hash,
                                    larder_read& read, int64_t before_lookup) {
  for (int attempt = 1; attempt < kMaxAttempts; ++attempt) {
    const Status status = attempt_read<kPurpose>(thread, database, hash, read, before_lookup);
    if (status != kLookAgain) return status;
  }
  return kAskTheDaemon;
}

// The state is ready to read, and `hash` is for its segment.
template <Purpose kPurpose>
Status read_key(ThreadState& thread, int database, uint64_t hash, larder_read& read) {
  int64_t before_lookup = 0;
  const Status status = attempt_read<kPurpose>(thread, database, hash, read, before_lookup);
  if (status != kLookAgain) [[likely]] {
    return status;
  }
  return read_again<kPurpose>(thread, database, hash, read, before_lookup);
}

Status check_read(const larder_read& read) {
  return is_null(read.buf, read.cap) ? null_argument() : check_key(read.key, read.key_len);
}

uint64_t hash_of(const ThreadState& thread, const larder_read& read) {
  return shm::hash_key(bytes_at(read.key, read.key_len), thread.view().hash_seed);
}

template <Purpose kPurpose>
Status read_one(larder_client* client, larder_read& read) {
  if (client == nullptr) return null_argument();
  if (const Status checked = check_read(read); checked != Status::kOk) return checked;
  ThreadState& thread = ThreadState::of(*client);
  if (const Status ready = thread.ready_to_read(); ready != Status::kOk) return ready;
  const Status status =
      thread.view().segment == nullptr
          ? kAskTheDaemon
          : read_key<kPurpose>(thread, client->options().database, hash_of(thread, read), read);
  return status == kAskTheDaemon ? read_through_daemon(thread, kPurpose, read) : status;
}

// Asks for all the buckets, and then for all the items, so that their cache misses overlap.
void prefetch(const shm::Header& segment, int database, std::span<const uint64_t> hashes) {
  shm::BucketVisit visit(segment);
  const int table = shm::table_of(visit.order(), database);
  std::array<const shm::Bucket*, kBatchWindow> homes;
  for (size_t i = 0; i < hashes.size(); ++i) {
    homes[i] = visit.locate(table, hashes[i]);
    __builtin_prefetch(homes[i]);
  }
  for (size_t i = 0; i < hashes.size(); ++i) {
    const uint32_t slots =
        homes[i] != nullptr ? slots_tagged(*homes[i], shm::tag_of(hashes[i])) : 0;
    if (slots == 0) continue;
    const shm::Ref ref = homes[i]->items[std::countr_zero(slots)].load(std::memory_order_relaxed);
    __builtin_prefetch(shm::at<char>(segment, ref));
    __builtin_prefetch(shm::at<char>(segment, ref) + 64);
  }
}

// Leaves UNAVAILABLE the reads that the daemon must answer, and gives kAskTheDaemon if there are
// any.
Status read_many_locally(ThreadState& thread, int database, std::span<larder_read> reads) {
  Status outcome = Status::kOk;
  std::array<uint64_t, kBatchWindow> hashes;
  while (!reads.empty()) {
    const std::span window = reads.first(std::min(kBatchWindow, reads.size()));
    reads = reads.subspan(window.size());
    for (size_t i = 0; i < window.size(); ++i) hashes[i] = hash_of(thread, window[i]);
    prefetch(*thread.view().segment, database, std::span(hashes).first(window.size()));
    for (size_t i = 0; i < window.size(); ++i) {
      const Status status = read_key<Purpose::kValue>(thread, database, hashes[i], window[i]);
      if (status == Status::kUnavailable) return status;
      if (status == kAskTheDaemon) {
        outcome = status;
      } else {
        window[i].status = static_cast<larder_status>(status);
      }
    }
  }
  return outcome;
}

// The first failure, which is also the status of the reads that were not made.
Status read_many(larder_client& client, std::span<larder_read> reads) {
  Status failure = Status::kOk;
  for (larder_read& read : reads) {
    read.len = 0;
    read.deadline_ms = LARDER_NO_TTL;
    read.status = LARDER_UNAVAILABLE;
    if (failure == Status::kOk) failure = check_read(read);
  }
  ThreadState& thread = ThreadState::of(client);
  if (failure == Status::kOk && !reads.empty()) failure = thread.ready_to_read();
  if (failure != Status::kOk) {
    for (larder_read& read : reads) read.status = static_cast<larder_status>(failure);
    return failure;
  }
  const Status local = thread.view().segment == nullptr
                           ? kAskTheDaemon
                           : read_many_locally(thread, client.options().database, reads);
  return local == kAskTheDaemon ? read_rest_through_daemon(thread, reads) : local;
}

larder_read read_of(const void* key, size_t key_len, void* buf = nullptr, size_t cap = 0) {
  return {key, key_len, buf, cap, 0, LARDER_NO_TTL, LARDER_OK};
}

}  // namespace

[[gnu::flatten]] larder_status larder_get(larder_client* client, const void* key, size_t key_len,
                                          void* buf, size_t cap, size_t* len) {
  larder_read read = read_of(key, key_len, buf, cap);
  const larder_status status = guarded([&] { return read_one<Purpose::kValue>(client, read); });
  give(len, read.len);
  return status;
}

[[gnu::flatten]] larder_status larder_get_many(larder_client* client, larder_read* reads,
                                               size_t count) {
  return guarded([&] {
    if (client == nullptr || is_null(reads, count)) return null_argument();
    return read_many(*client, {reads, count});
  });
}

[[gnu::flatten]] larder_status larder_try_read(larder_client* client, larder_read* read) {
  return guarded([&] {
    if (client == nullptr || read == nullptr) return null_argument();
    if (const Status checked = check_read(*read); checked != Status::kOk) return checked;
    ThreadState& thread = ThreadState::of(*client);
    if (!thread.is_ready_to_read() || !thread.view().segment) return Status::kUnavailable;
    const int database = client->options().database;
    const uint64_t hash = hash_of(thread, *read);
    const Status status = read->buf != nullptr
                              ? read_key<Purpose::kValue>(thread, database, hash, *read)
                              : read_key<Purpose::kPeek>(thread, database, hash, *read);
    return status == kAskTheDaemon ? Status::kUnavailable : status;
  });
}

larder_status larder_exists(larder_client* client, const void* key, size_t key_len) {
  return larder_ttl(client, key, key_len, nullptr);
}

larder_status larder_ttl(larder_client* client, const void* key, size_t key_len, int64_t* ttl_ms) {
  larder_read read = read_of(key, key_len);
  const larder_status status = guarded([&] { return read_one<Purpose::kPeek>(client, read); });
  if (status == LARDER_OK && ttl_ms != nullptr) {
    *ttl_ms = read.deadline_ms == LARDER_NO_TTL
                  ? LARDER_NO_TTL
                  : std::max<int64_t>(read.deadline_ms - clock_ms(CLOCK_REALTIME), 0);
  }
  return status;
}
