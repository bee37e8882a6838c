// The C API: local reads of hashes, sets and sorted sets.
#include "client/src/collection_queries.hpp"
#include "client/src/local_read.hpp"

using namespace larder;
using namespace larder::client;

namespace {

// A query of collection_queries.hpp, in the form that local_read.hpp takes.
template <class Query>
struct TypedQuery : Query {
  static constexpr bool kIsAccess = true;

  void read(shm::BucketVisit& visit, const shm::ItemView& item) {
    if (item.type() == Query::kType) Query::read(visit, item);
  }
  Status answer(const shm::Found& found) const {
    return found.type == Query::kType ? Query::status() : wrong_type(found.type);
  }
};

template <class Query>
[[gnu::cold, gnu::noinline]] Status ask_the_daemon(larder_client* client, std::string_view key,
                                                   Query& query) {
  WordList words{Query::kCommand, key};
  query.list(words);
  std::unique_ptr<WholeReply> reply;
  const Status status = run_command(client, words, {.only_reads = true}, &reply);
  if (status != Status::kOk) return status;
  query.take(*reply);
  return query.status();
}

// `checked` is the outcome of checking the query's own arguments.
template <class Query>
Status read_collection(larder_client* client, const void* key_bytes, size_t key_len, unsigned flags,
                       Status checked, TypedQuery<Query>& query) {
  if (client == nullptr) return null_argument();
  checked = first_failure(checked, check_key(key_bytes, key_len),
                          flags == 0 ? Status::kOk : check_flags(flags, LARDER_NO_WAIT));
  if (checked != Status::kOk) return checked;
  ThreadState& thread = ThreadState::of(*client);
  if (flags != 0) {
    thread.try_ready_to_read();
  } else if (const Status ready = prepare_to_read(*client, thread); ready != Status::kOk) {
    return ready;
  }
  const std::string_view key = bytes_at(key_bytes, key_len);
  // Otherwise the daemon is asked. If it has been upgraded, its welcome sets this for next time.
  if (thread.view().has_collections) [[likely]] {
    const Status status = read_key(
        thread, {client->options().database, key, shm::hash_key(key, thread.view().hash_seed)},
        query);
    if (status == Status::kMiss) {
      // An attempt that lost its race, or found the key expired, may have left results behind.
      query.on_absent_key();
      return query.status();
    }
    if (status != kAskTheDaemon) return status;
  }
  if (flags != 0) return Status::kUnavailable;
  return with_copy_of(query, [&](Query& copy) { return ask_the_daemon(client, key, copy); });
}

Status check_field(const void* name, size_t name_len, const void* buf, size_t cap) {
  return is_null(buf, cap) ? null_argument() : check_member(name, name_len);
}

// A read that works locally must work through the daemon too, so it has a command's limits.
Status check_fields(std::span<const larder_read> fields) {
  constexpr size_t kOtherWords = 2;
  constexpr size_t kMostBytes = shm::kMaxBatchBytes / 2;
  size_t bytes = 0;
  if (fields.size() <= shm::kMaxCommandWords - kOtherWords) {
    for (const larder_read& field : fields) {
      const Status checked = check_field(field.key, field.key_len, field.buf, field.cap);
      if (checked != Status::kOk) return checked;
      bytes += field.key_len;
    }
    if (bytes <= kMostBytes) return Status::kOk;
  }
  return fail(Status::kTooLarge, {"one call may name 1,048,574 fields, in 64 MiB; ask for fewer"});
}

// A hash's table is also a row of larder_fields.
static_assert(sizeof(larder_field) == 2 * sizeof(larder_bytes));

template <shm::Type kType, class Element>
larder_status read_whole_collection(larder_client* client, larder_bytes key, unsigned flags,
                                    std::span<char> buffer, size_t* len, const Element** elements,
                                    size_t* count) {
  TypedQuery<WholeQuery<kType>> query{{{buffer.data(), buffer.size()}}};
  const StringTable& table = query.table;
  const larder_status status = guarded([&] {
    return read_collection(client, key.data, key.len, flags,
                           is_null(buffer.data(), buffer.size()) ? null_argument() : Status::kOk,
                           query);
  });
  const bool ok = status == LARDER_OK;
  give(len, ok || status == LARDER_BUFFER_TOO_SMALL ? table.size() : 0);
  give(elements, ok ? reinterpret_cast<const Element*>(table.row()) : nullptr);
  give(count, ok ? table.strings() * sizeof(larder_bytes) / sizeof(Element) : 0);
  return status;
}

}  // namespace

[[gnu::flatten]] larder_status larder_hget(larder_client* client, const void* key, size_t key_len,
                                           const void* name, size_t name_len, unsigned flags,
                                           void* buf, size_t cap, size_t* len) {
  TypedQuery<FieldQuery> query{{bytes_at(name, name_len), {static_cast<char*>(buf), cap}}};
  const larder_status status = guarded([&] {
    return read_collection(client, key, key_len, flags, check_field(name, name_len, buf, cap),
                           query);
  });
  give(len, status == LARDER_OK || status == LARDER_BUFFER_TOO_SMALL ? query.size : 0);
  return status;
}

larder_status larder_hmget(larder_client* client, const void* key, size_t key_len,
                           larder_read* fields, size_t count, unsigned flags) {
  return guarded([&] {
    if (client == nullptr || is_null(fields, count)) return null_argument();
    const std::span wanted(fields, count);
    // Redis's HMGET needs at least one field.
    if (wanted.empty()) return Status::kOk;
    TypedQuery<FieldsQuery> query{{wanted}};
    return read_collection(client, key, key_len, flags, check_fields(wanted), query);
  });
}

larder_status larder_hgetall(larder_client* client, const void* key, size_t key_len, unsigned flags,
                             void* buf, size_t cap, size_t* len, const larder_field** fields,
                             size_t* count) {
  return read_whole_collection<shm::Type::kHash>(
      client, {key, key_len}, flags, {static_cast<char*>(buf), cap}, len, fields, count);
}

larder_status larder_smembers(larder_client* client, const void* key, size_t key_len,
                              unsigned flags, void* buf, size_t cap, size_t* len,
                              const larder_bytes** members, size_t* count) {
  return read_whole_collection<shm::Type::kSet>(
      client, {key, key_len}, flags, {static_cast<char*>(buf), cap}, len, members, count);
}

[[gnu::flatten]] larder_status larder_sismember(larder_client* client, const void* key,
                                                size_t key_len, const void* member,
                                                size_t member_len, unsigned flags) {
  TypedQuery<MembershipQuery> query{{bytes_at(member, member_len)}};
  return guarded([&] {
    return read_collection(client, key, key_len, flags, check_member(member, member_len), query);
  });
}

larder_status larder_zscore(larder_client* client, const void* key, size_t key_len,
                            const void* member, size_t member_len, unsigned flags, double* score) {
  TypedQuery<ScoreQuery> query{{bytes_at(member, member_len)}};
  const larder_status status = guarded([&] {
    return read_collection(client, key, key_len, flags, check_member(member, member_len), query);
  });
  if (status == LARDER_OK) give(score, *query.score);
  return status;
}
