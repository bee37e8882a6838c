// The C API: writes.
#include "client/src/commands.hpp"

using namespace larder;
using namespace larder::client;
using shm::Op;

namespace {

Status check_time(int64_t ttl_ms, unsigned flags) {
  return (flags & LARDER_DEADLINE) != 0 ? Status::kOk : check_ttl(ttl_ms);
}

Status check_write(const larder_write& write, unsigned flags) {
  return first_failure(check_key(write.key, write.key_len), check_value(write.value, write.len),
                       check_time(write.ttl_ms, flags));
}

shm::Record record_of(Op op, unsigned flags, int64_t time = LARDER_NO_TTL, int64_t amount = 0) {
  return {.op = op, .flags = static_cast<uint8_t>(flags), .time = time, .amount = amount};
}

Status set_many(larder_client* client, std::span<const larder_write> writes, unsigned flags) {
  size_t bytes = 0;
  for (const larder_write& write : writes) {
    if (const Status checked = check_write(write, flags); checked != Status::kOk) return checked;
    bytes += write.key_len + write.len;
  }
  if (writes.size() > shm::kMaxBatchKeys || bytes > shm::kMaxBatchBytes) {
    return fail(Status::kTooLarge, {"a batch may have 1,048,576 keys and 128 MiB; split it"});
  }
  std::string batch;
  batch.reserve(bytes + writes.size() * sizeof(shm::BatchEntry));
  for (const larder_write& write : writes) {
    const shm::BatchEntry entry{static_cast<uint32_t>(write.key_len),
                                static_cast<uint32_t>(write.len), write.ttl_ms};
    batch.append(bytes_at(&entry, sizeof entry))
        .append(bytes_at(write.key, write.key_len))
        .append(bytes_at(write.value, write.len));
  }
  return submit(client, check_flags(flags, LARDER_POST | LARDER_DEADLINE),
                {record_of(Op::kSetMany, flags), {}, batch});
}

larder_status get_and_change(larder_client* client, Status checked, shm::Record record,
                             std::string_view key, std::span<char> buffer, size_t* len) {
  Answer answer{.buffer = buffer};
  record.amount = room_in(buffer.size());
  checked = first_failure(checked, check_key(key.data(), key.size()),
                          is_null(buffer.data(), buffer.size()) ? null_argument() : Status::kOk);
  const auto status = guarded([&] { return submit(client, checked, {record, key}, answer); });
  give(len, answer.size);
  return status;
}

larder_status change_key(larder_client* client, Status checked, const Call& call) {
  return guarded([&] {
    return submit(client, first_failure(checked, check_key(call.key.data(), call.key.size())),
                  call);
  });
}

Status check_pattern(const void* pattern, size_t size) {
  if (size > LARDER_MAX_PATTERN_SIZE) {
    return fail(Status::kTooLarge, {"the pattern is longer than 1024 bytes; shorten it"});
  }
  return is_null(pattern, size) ? null_argument() : Status::kOk;
}

}  // namespace

larder_status larder_set_with(larder_client* client, const larder_write* write, unsigned flags,
                              const void* expected, size_t expected_len) {
  return guarded([&] {
    if (write == nullptr) return null_argument();
    if ((flags & LARDER_IF_EQUAL) == 0) expected_len = 0;
    const Status checked = first_failure(
        check_flags(flags, LARDER_POST | LARDER_DEADLINE | LARDER_KEEP_TTL | kConditions),
        check_write(*write, flags), check_value(expected, expected_len));
    return submit(client, checked,
                  {record_of(Op::kSet, flags, write->ttl_ms), bytes_at(write->key, write->key_len),
                   bytes_at(write->value, write->len), bytes_at(expected, expected_len)});
  });
}

larder_status larder_set(larder_client* client, const void* key, size_t key_len, const void* value,
                         size_t len, int64_t ttl_ms) {
  const larder_write write{key, key_len, value, len, ttl_ms};
  return larder_set_with(client, &write, 0, nullptr, 0);
}

larder_status larder_post_set(larder_client* client, const void* key, size_t key_len,
                              const void* value, size_t len, int64_t ttl_ms) {
  const larder_write write{key, key_len, value, len, ttl_ms};
  return larder_set_with(client, &write, LARDER_POST, nullptr, 0);
}

larder_status larder_set_many(larder_client* client, const larder_write* writes, size_t count,
                              unsigned flags) {
  return guarded([&] {
    return is_null(writes, count) ? null_argument() : set_many(client, {writes, count}, flags);
  });
}

larder_status larder_del_with(larder_client* client, const void* key, size_t key_len,
                              unsigned flags, const void* expected, size_t expected_len) {
  if ((flags & LARDER_IF_EQUAL) == 0) expected_len = 0;
  return change_key(client,
                    first_failure(check_flags(flags, LARDER_POST | LARDER_IF_EQUAL),
                                  check_value(expected, expected_len)),
                    {record_of(Op::kDelete, flags),
                     bytes_at(key, key_len),
                     {},
                     bytes_at(expected, expected_len)});
}

larder_status larder_del(larder_client* client, const void* key, size_t key_len) {
  return larder_del_with(client, key, key_len, 0, nullptr, 0);
}

larder_status larder_del_matching(larder_client* client, const void* pattern, size_t pattern_len,
                                  const void* except, size_t except_len, uint64_t* deleted) {
  return guarded([&] {
    const Status checked =
        first_failure(check_pattern(pattern, pattern_len), check_pattern(except, except_len));
    if (checked != Status::kOk) return checked;
    WordList words{"delmatch", bytes_at(pattern, pattern_len)};
    if (except != nullptr) {
      constexpr std::string_view kExcept = "except";
      words.add(kExcept.data(), kExcept.size());
      words.add(except, except_len);
    }
    std::unique_ptr<WholeReply> reply;
    const Status status = run_command(client, words, {.needs = shm::kDeleteMatching}, &reply);
    if (status == Status::kOk) give(deleted, larder_reply_integer(reply.get()));
    return status;
  });
}

larder_status larder_getdel(larder_client* client, const void* key, size_t key_len, void* buf,
                            size_t cap, size_t* len) {
  return get_and_change(client, Status::kOk, record_of(Op::kGetDelete, 0), bytes_at(key, key_len),
                        {static_cast<char*>(buf), cap}, len);
}

larder_status larder_getex(larder_client* client, const void* key, size_t key_len, int64_t ttl_ms,
                           unsigned flags, void* buf, size_t cap, size_t* len) {
  return get_and_change(
      client, first_failure(check_flags(flags, LARDER_DEADLINE), check_time(ttl_ms, flags)),
      record_of(Op::kGetExpire, flags, ttl_ms), bytes_at(key, key_len),
      {static_cast<char*>(buf), cap}, len);
}

larder_status larder_incr_with(larder_client* client, const void* key, size_t key_len, int64_t by,
                               int64_t ttl_ms_if_new, unsigned flags, int64_t* result,
                               int64_t* deadline_ms) {
  const Status checked =
      first_failure(check_flags(flags, LARDER_POST | LARDER_DEADLINE | LARDER_IF_PRESENT),
                    check_key(key, key_len), check_time(ttl_ms_if_new, flags));
  const Call call{record_of(Op::kIncrement, flags, ttl_ms_if_new, by), bytes_at(key, key_len)};
  Answer answer;
  const larder_status status = guarded([&] { return submit(client, checked, call, answer); });
  if (status == LARDER_OK && (flags & LARDER_POST) == 0) {
    give(result, answer.integer);
    give(deadline_ms, answer.deadline);
  }
  return status;
}

larder_status larder_incr(larder_client* client, const void* key, size_t key_len, int64_t by,
                          int64_t ttl_ms_if_new, int64_t* result) {
  return larder_incr_with(client, key, key_len, by, ttl_ms_if_new, 0, result, nullptr);
}

larder_status larder_expire(larder_client* client, const void* key, size_t key_len, int64_t ttl_ms,
                            unsigned flags) {
  return change_key(
      client,
      first_failure(check_flags(flags, LARDER_POST | LARDER_DEADLINE), check_time(ttl_ms, flags)),
      {record_of(Op::kExpire, flags, ttl_ms), bytes_at(key, key_len)});
}

larder_status larder_persist(larder_client* client, const void* key, size_t key_len,
                             unsigned flags) {
  return change_key(client, check_flags(flags, LARDER_POST),
                    {record_of(Op::kPersist, flags), bytes_at(key, key_len)});
}

larder_status larder_clear(larder_client* client, unsigned flags) {
  return change_key(client, check_flags(flags, LARDER_POST), {record_of(Op::kClear, flags)});
}

larder_status larder_clear_all(larder_client* client, unsigned flags) {
  return change_key(client, check_flags(flags, LARDER_POST), {record_of(Op::kClearAll, flags)});
}

larder_status larder_sync(larder_client* client) {
  return guarded([&] {
    if (client == nullptr) return null_argument();
    if (Session* session = client->session()) return session->sync();
    ThreadState::notice_fork();  // a child has posted nothing yet
    Deadline deadline = client->handle().deadline();
    return client->handle().sync(deadline);
  });
}
