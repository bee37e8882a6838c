// The C API: local reads of strings, and of keys of any type.
#include "client/src/daemon_reads.hpp"
#include "client/src/local_read.hpp"
#include "client/src/whole_read.hpp"

using namespace larder;
using namespace larder::client;

namespace {

constexpr size_t kBatchWindow = 32;

// `Read` is a larder_read, which can then stay in registers, or in a batch a pointer to one.
template <class Read>
struct ValueQuery {
  static constexpr bool kIsAccess = true;
  static constexpr bool kInBatch = std::is_pointer_v<Read>;

  void read(shm::BucketVisit& visit, const shm::ItemView& item) {
    shm::copy_value(visit, item, static_cast<char*>(out().buf), out().cap);
  }
  Status answer(const shm::Found& found) {
    if (found.type != shm::Type::kString) [[unlikely]] {
      // As in Redis's MGET.
      return kInBatch ? Status::kMiss : wrong_type(found.type);
    }
    out().len = found.value_size;
    out().deadline_ms = found.deadline;
    return found.value_size > out().cap ? Status::kBufferTooSmall : Status::kOk;
  }
  larder_read& out() {
    if constexpr (kInBatch) {
      return *wanted;
    } else {
      return wanted;
    }
  }

  Read wanted;
};

struct PeekQuery {
  static constexpr bool kIsAccess = false;

  void read(shm::BucketVisit& /*visit*/, const shm::ItemView& /*item*/) const {}
  Status answer(const shm::Found& found) {
    wanted.len = found.type == shm::Type::kString ? found.value_size : 0;
    wanted.deadline_ms = found.deadline;
    return Status::kOk;
  }

  larder_read wanted;
};

struct RangeQuery {
  static constexpr bool kIsAccess = true;

  void read(shm::BucketVisit& visit, const shm::ItemView& item) const {
    if (offset >= item.value_size()) return;
    const size_t size = std::min(wanted.cap, item.value_size() - offset);
    visit.broken() |= !item.copy(item.key_size() + offset, size, static_cast<char*>(wanted.buf));
  }
  Status answer(const shm::Found& found) {
    if (found.type != shm::Type::kString) return wrong_type(found.type);
    wanted.len = found.value_size;
    return Status::kOk;
  }

  larder_read wanted;  // its len is the size of the whole value
  size_t offset;
};

template <Purpose kPurpose>
Status read_locally(ThreadState& thread, int database, uint64_t hash, larder_read& read) {
  std::conditional_t<kPurpose == Purpose::kValue, ValueQuery<larder_read>, PeekQuery> query{read};
  const Status status = read_key(thread, {database, bytes_at(read.key, read.key_len), hash}, query);
  read.len = query.wanted.len;
  read.deadline_ms = query.wanted.deadline_ms;
  return status;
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
  if (const Status ready = prepare_to_read(*client, thread); ready != Status::kOk) return ready;
  const Status status =
      thread.view().segment == nullptr
          ? kAskTheDaemon
          : read_locally<kPurpose>(thread, client->options().database, hash_of(thread, read), read);
  if (status != kAskTheDaemon) [[likely]] {
    return status;
  }
  return with_copy_of(
      read, [&](larder_read& copy) { return read_through_daemon(client, kPurpose, copy); });
}

Status read_range(larder_client* client, RangeQuery& query) {
  if (client == nullptr) return null_argument();
  larder_read& read = query.wanted;
  if (const Status checked = check_read(read); checked != Status::kOk) return checked;
  ThreadState& thread = ThreadState::of(*client);
  if (const Status ready = prepare_to_read(*client, thread); ready != Status::kOk) return ready;
  if (thread.view().segment != nullptr) {
    const WantedKey key{client->options().database, bytes_at(read.key, read.key_len),
                        hash_of(thread, read)};
    if (const Status status = read_key(thread, key, query); status != kAskTheDaemon) return status;
  }
  return read_range_through_daemon(client, read, query.offset);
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

// Leaves the status UNAVAILABLE in each read that the daemon must answer, and returns kAskTheDaemon
// if there is such a read.
Status read_many_locally(ThreadState& thread, int database, std::span<larder_read> reads) {
  Status outcome = Status::kOk;
  std::array<uint64_t, kBatchWindow> hashes;
  while (!reads.empty()) {
    const std::span window = reads.first(std::min(kBatchWindow, reads.size()));
    reads = reads.subspan(window.size());
    for (size_t i = 0; i < window.size(); ++i) hashes[i] = hash_of(thread, window[i]);
    prefetch(*thread.view().segment, database, std::span(hashes).first(window.size()));
    for (size_t i = 0; i < window.size(); ++i) {
      ValueQuery<larder_read*> query{&window[i]};
      const Status status = read_key(
          thread, {database, bytes_at(window[i].key, window[i].key_len), hashes[i]}, query);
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
  if (failure == Status::kOk && !reads.empty()) failure = prepare_to_read(client, thread);
  if (failure != Status::kOk) {
    for (larder_read& read : reads) read.status = static_cast<larder_status>(failure);
    return failure;
  }
  const Status local = thread.view().segment == nullptr
                           ? kAskTheDaemon
                           : read_many_locally(thread, client.options().database, reads);
  if (local != kAskTheDaemon) return local;
  return client.session() == nullptr || reads.empty() ? read_rest_through_daemon(thread, reads)
                                                      : start_reading_all(&client, reads);
}

Status try_read(larder_client* client, larder_read& read) {
  if (client == nullptr) return null_argument();
  if (const Status checked = check_read(read); checked != Status::kOk) return checked;
  ThreadState& thread = ThreadState::of(*client);
  if (!thread.try_ready_to_read() || !thread.view().segment) return Status::kUnavailable;
  const int database = client->options().database;
  const uint64_t hash = hash_of(thread, read);
  const Status status = read.buf != nullptr
                            ? read_locally<Purpose::kValue>(thread, database, hash, read)
                            : read_locally<Purpose::kPeek>(thread, database, hash, read);
  return status == kAskTheDaemon ? Status::kUnavailable : status;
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

larder_status larder_get_range(larder_client* client, const void* key, size_t key_len,
                               size_t offset, void* buf, size_t cap, size_t* len, size_t* total) {
  RangeQuery query{read_of(key, key_len, buf, cap), offset};
  const larder_status status = guarded([&] { return read_range(client, query); });
  const size_t whole = status == LARDER_OK ? query.wanted.len : 0;
  give(len, std::min(cap, whole - std::min(offset, whole)));
  give(total, whole);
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
  return guarded([&] { return read != nullptr ? try_read(client, *read) : null_argument(); });
}

[[gnu::flatten]] larder_status larder_get_whole(larder_client* client, larder_read* read,
                                                unsigned flags, larder_grow_fn grow,
                                                void* context) {
  return guarded([&] {
    if (read == nullptr || read->buf == nullptr || grow == nullptr) return null_argument();
    const Status checked = check_flags(flags, LARDER_NO_WAIT);
    if (checked != Status::kOk) return checked;
    const auto attempt = [&] {
      return flags != 0 ? try_read(client, *read) : read_one<Purpose::kValue>(client, *read);
    };
    return read_whole(*read, attempt, [&](size_t size) { return grow(context, size); });
  });
}

larder_status larder_exists(larder_client* client, const void* key, size_t key_len) {
  return larder_ttl(client, key, key_len, nullptr);
}

larder_status larder_ttl(larder_client* client, const void* key, size_t key_len, int64_t* ttl_ms) {
  larder_read read = read_of(key, key_len);
  const larder_status status = guarded([&] { return read_one<Purpose::kPeek>(client, read); });
  if (status == LARDER_OK && ttl_ms != nullptr) *ttl_ms = time_left_ms(read.deadline_ms);
  return status;
}
