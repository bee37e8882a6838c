// A part of larder.hpp: the writes that can be posted.
#ifndef LARDER_WRITER_HPP
#define LARDER_WRITER_HPP

#include <larder/larder.h>

#include <initializer_list>
#include <larder/arguments.hpp>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace larder {

// A Client waits for each write to be applied. What Client::post() returns waits only until each is
// queued, and must not outlive that Client.
class Writer {
 public:
  Status set(BytesArg key, BytesArg value, Expiry expiry = {},
             const SetOptions& options = {}) const {
    unsigned flags = flags_ | expiry.flags();
    if (options.keep_ttl) flags |= LARDER_KEEP_TTL;
    if (options.if_absent) flags |= LARDER_IF_ABSENT;
    if (options.if_present) flags |= LARDER_IF_PRESENT;
    if (options.if_equal) flags |= LARDER_IF_EQUAL;
    const larder_write write{key.data(), key.size(), value.data(), value.size(), expiry.ms()};
    const std::string_view expected = options.if_equal.value_or("");
    return larder_set_with(handle_, &write, flags, expected.data(), expected.size());
  }

  // All or none, except across the slots of a transparent upstream that is a cluster. The expiries
  // may be durations or times, but not some of each.
  Status set_many(SpanArg<const KeyValue> entries) const {
    std::vector<larder_write> writes;
    writes.reserve(entries.size());
    std::optional<unsigned> kind;
    for (const auto& [key, value, expiry] : entries) {
      if (expiry.ms() != LARDER_NO_TTL) {
        if (kind && kind != expiry.flags()) {
          return {LARDER_INVALID_ARGUMENT, "the batch mixes TTLs and deadlines; use one kind"};
        }
        kind = expiry.flags();
      }
      writes.push_back({key.data(), key.size(), value.data(), value.size(), expiry.ms()});
    }
    return larder_set_many(handle_, writes.data(), writes.size(), flags_ | kind.value_or(0));
  }
  Status set_many(std::initializer_list<KeyValue> entries) const {
    return set_many(SpanArg<const KeyValue>(entries));
  }

  Status del(BytesArg key) const {
    return larder_del_with(handle_, key.data(), key.size(), flags_, nullptr, 0);
  }
  Status del_if_equal(BytesArg key, BytesArg expected) const {
    return larder_del_with(handle_, key.data(), key.size(), flags_ | LARDER_IF_EQUAL,
                           expected.data(), expected.size());
  }
  // Client::incr() also gives the sum.
  Status incr(BytesArg key, int64_t by = 1, const IncrOptions& options = {}) const {
    return add(key, by, options, nullptr, nullptr);
  }
  Status expire(BytesArg key, Expiry expiry) const {
    return larder_expire(handle_, key.data(), key.size(), expiry.ms(), flags_ | expiry.flags());
  }
  Status persist(BytesArg key) const {
    return larder_persist(handle_, key.data(), key.size(), flags_);
  }
  // With a transparent upstream, these empty the upstream. With any other upstream, they drop only
  // this host's copies of its keys.
  Status clear() const { return larder_clear(handle_, flags_); }
  Status clear_all() const { return larder_clear_all(handle_, flags_); }

  // These give how many fields or members were added or removed; a post gives 0.
  Answer<size_t> hset(BytesArg key, SpanArg<const Field> fields) const {
    std::vector<larder_field> raw;
    raw.reserve(fields.size());
    for (const auto& [name, value] : fields) {
      raw.push_back({{name.data(), name.size()}, {value.data(), value.size()}});
    }
    return edit(larder_hset, key, raw);
  }
  Answer<size_t> hset(BytesArg key, std::initializer_list<Field> fields) const {
    return hset(key, SpanArg<const Field>(fields));
  }
  Answer<size_t> hset(BytesArg key, BytesArg name, BytesArg value) const {
    const larder_field field{{name.data(), name.size()}, {value.data(), value.size()}};
    return edit(larder_hset, key, SpanArg<const larder_field>(&field, 1));
  }
  Answer<size_t> hdel(BytesArg key, const Strings& names) const {
    return edit(larder_hdel, key, names);
  }
  Answer<size_t> sadd(BytesArg key, const Strings& members) const {
    return edit(larder_sadd, key, members);
  }
  Answer<size_t> srem(BytesArg key, const Strings& members) const {
    return edit(larder_srem, key, members);
  }

 private:
  friend class Client;
  Writer(larder_client* handle, unsigned flags) : handle_(handle), flags_(flags) {}

  Status add(BytesArg key, int64_t by, const IncrOptions& options, int64_t* sum,
             int64_t* deadline_ms) const {
    unsigned flags = flags_ | options.expiry_if_new.flags();
    if (options.if_present) flags |= LARDER_IF_PRESENT;
    return larder_incr_with(handle_, key.data(), key.size(), by, options.expiry_if_new.ms(), flags,
                            sum, deadline_ms);
  }

  template <class Call, class List>
  Answer<size_t> edit(Call call, BytesArg key, const List& list) const {
    size_t changed = 0;
    Status status =
        call(handle_, key.data(), key.size(), list.data(), list.size(), flags_, &changed);
    return {std::move(status), changed};
  }

  larder_client* handle_;
  unsigned flags_;
};

}  // namespace larder

#endif  // LARDER_WRITER_HPP
