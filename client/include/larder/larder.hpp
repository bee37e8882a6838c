// Larder's C++17 API: a header over the C API, whose comments give each call's limits.
// Failures are values. Nothing throws but std::bad_alloc, and the caller's own functions.
#ifndef LARDER_LARDER_HPP
#define LARDER_LARDER_HPP

#if __cplusplus < 201703L
#error "larder.hpp needs C++17 or later; compile with -std=c++17, or use larder.h"
#endif

#include <larder/larder.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <exception>
#include <initializer_list>
#include <larder/buffers.hpp>
#include <larder/computing.hpp>
#include <larder/reply.hpp>
#include <larder/writer.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace larder {

struct Counter {
  // The value of an incr() that did not count, negated if `by` is negative. It is so large that a
  // rate limiter which only compares the value with its limit refuses the request. INT64_MAX would
  // not do: it overflows in a sum, and becomes -1 in an int, where this becomes INT_MAX.
  static constexpr int64_t kNotCounted = 0x3fff'ffff'7fff'ffff;

  int64_t value = 0;
  std::optional<Deadline> deadline;
};

struct RangeSizes {
  size_t size = 0;   // of the part that was read
  size_t total = 0;  // of the whole value
};

// A connection to one database. Threads may share it, and it survives fork().
class Client : public Writer {
 public:
  using Values = std::vector<std::optional<std::string>>;
  using Fields = std::vector<std::pair<std::string, std::string>>;
  using Settings = Fields;

  static Answer<Client> open(const ClientOptions& options = {}) {
    larder_options* raw = larder_options_new();
    if (raw == nullptr) return Status(LARDER_OUT_OF_MEMORY, "this process is out of memory");
    larder_options_set_database(raw, options.database);
    larder_options_set_timeout(raw, options.timeout.count());
    larder_options_set_lazy_connect(raw, options.lazy_connect ? 1 : 0);
    larder_options_set_fail_fast(raw, options.fail_fast ? 1 : 0);
    if (!options.name.empty()) larder_options_set_name(raw, options.name.c_str());
    Client client;
    const larder_status code = larder_open(
        options.socket.empty() ? nullptr : options.socket.c_str(), raw, &client.handle_);
    larder_options_free(raw);
    return {code, std::move(client)};
  }

  // Not open, like one that was moved from: its calls fail.
  Client() : Writer(nullptr, 0) {}
  Client(Client&& other) noexcept : Writer(std::exchange(other.handle_, nullptr), 0) {}
  Client& operator=(Client&& other) noexcept {
    Client taken(std::move(other));
    std::swap(handle_, taken.handle_);
    return *this;
  }
  ~Client() { larder_close(handle_); }

  larder_client* handle() const { return handle_; }

  // ---- Local reads ----

  Answer<std::string> get(BytesArg key) const {
    std::string value;
    Status status = get(key, value);
    return {std::move(status), std::move(value)};
  }
  // Reuses the memory of `value`, which `key` must not point into. Empties it unless ok.
  Status get(BytesArg key, std::string& value) const {
    return fill(value, [&](void* buf, size_t cap, size_t* len) {
      return larder_get(handle_, key.data(), key.size(), buf, cap, len);
    });
  }
  // Gives the value's size, also with LARDER_BUFFER_TOO_SMALL.
  Answer<size_t> get(BytesArg key, BufferArg buffer) const {
    size_t len = 0;
    Status status = larder_get(handle_, key.data(), key.size(), buffer.data(), buffer.size(), &len);
    return {status, len};
  }

  // These two read part of a value, all of one version. Past its end they are ok, and read nothing.
  Answer<RangeSizes> get_range(BytesArg key, size_t offset, BufferArg buffer) const {
    RangeSizes sizes;
    Status status = larder_get_range(handle_, key.data(), key.size(), offset, buffer.data(),
                                     buffer.size(), &sizes.size, &sizes.total);
    return {std::move(status), sizes};
  }
  // Up to `count` bytes. It allocates for those that there are, so `count` may be npos.
  Answer<std::string> get_range(BytesArg key, size_t offset, size_t count) const {
    std::string part;
    Status status = fill(part, [&](void* buf, size_t cap, size_t* len) {
      size_t total = 0;
      const larder_status code = larder_get_range(handle_, key.data(), key.size(), offset, buf,
                                                  std::min(cap, count), nullptr, &total);
      *len = std::min(count, total - std::min(offset, total));
      return code == LARDER_OK && *len > cap ? LARDER_BUFFER_TOO_SMALL : code;
    });
    return {std::move(status), std::move(part)};
  }

  // Into the caller's buffers: see each read's status.
  Status get_many(SpanArg<larder_read> reads) const {
    return larder_get_many(handle_, reads.data(), reads.size());
  }
  // One value for each key, empty for a miss or a collection.
  Answer<Values> get_many(SpanArg<const std::string_view> keys) const {
    constexpr size_t kBatch = 32;
    std::array<std::array<char, kSmallValue / 2>, kBatch> buffers;
    std::array<larder_read, kBatch> reads;
    Values values(keys.size());
    for (size_t first = 0; first < keys.size(); first += kBatch) {
      const SpanArg<const std::string_view> batch(&keys[first],
                                                  std::min(kBatch, keys.size() - first));
      for (size_t i = 0; i < batch.size(); ++i) {
        reads[i] = {
            batch[i].data(), batch[i].size(), buffers[i].data(), buffers[i].size(), 0, 0, {}};
      }
      if (Status status = larder_get_many(handle_, reads.data(), batch.size()); !status)
        return status;
      for (size_t i = 0; i < batch.size(); ++i) {
        if (reads[i].status == LARDER_OK) {
          values[first + i].emplace(buffers[i].data(), reads[i].len);
        } else if (reads[i].status != LARDER_MISS) {
          Answer<std::string> alone = get(batch[i]);
          if (alone.failed() && alone.code() != LARDER_WRONG_TYPE) return Status(alone);
          if (alone) values[first + i] = std::move(*alone);
        }
      }
    }
    return {Status(), std::move(values)};
  }
  Answer<Values> get_many(std::initializer_list<std::string_view> keys) const {
    return get_many(SpanArg<const std::string_view>(keys));
  }
  // This is a template so that a braced list, which would suit both overloads, takes the other.
  template <class = void>
  Answer<Values> get_many(std::initializer_list<BytesArg> keys) const {
    std::vector<std::string_view> views(keys.size());
    std::transform(keys.begin(), keys.end(), views.begin(), as_string_view);
    return get_many(views);
  }

  Status exists(BytesArg key) const { return larder_exists(handle_, key.data(), key.size()); }
  // The time left, which is empty for a key that never expires.
  Answer<std::optional<std::chrono::milliseconds>> ttl(BytesArg key) const {
    int64_t ms = 0;
    Status status = larder_ttl(handle_, key.data(), key.size(), &ms);
    if (!status || ms == LARDER_NO_TTL) return status;
    return {status, std::chrono::milliseconds(ms)};
  }

  // ---- Local reads of collections. Each sees one version of its collection. ----

  Answer<std::string> hget(BytesArg key, BytesArg name) const {
    std::string value;
    Status status = fill(value, [&](void* buf, size_t cap, size_t* len) {
      return larder_hget(handle_, key.data(), key.size(), name.data(), name.size(), 0, buf, cap,
                         len);
    });
    return {std::move(status), std::move(value)};
  }
  // Gives the value's size, also with LARDER_BUFFER_TOO_SMALL.
  Answer<size_t> hget(BytesArg key, BytesArg name, BufferArg buffer) const {
    size_t len = 0;
    Status status = larder_hget(handle_, key.data(), key.size(), name.data(), name.size(), 0,
                                buffer.data(), buffer.size(), &len);
    return {std::move(status), len};
  }
  // One value for each name, empty for a miss.
  Answer<Values> hmget(BytesArg key, const Strings& names) const {
    constexpr size_t kFirstRoom = 128;
    std::vector<larder_read> reads(names.size());
    for (size_t i = 0; i < reads.size(); ++i) {
      reads[i] = {names.data()[i].data, names.data()[i].len, nullptr, kFirstRoom, 0, 0, {}};
    }
    std::string buffer;
    larder_status code = LARDER_BUFFER_TOO_SMALL;
    while (code == LARDER_BUFFER_TOO_SMALL) {
      share_out(buffer, reads);
      code = larder_hmget(handle_, key.data(), key.size(), reads.data(), reads.size(), 0);
    }
    if (code != LARDER_OK) return Status(code);
    Values values(reads.size());
    for (size_t i = 0; i < reads.size(); ++i) {
      if (reads[i].status == LARDER_OK) values[i] = text_of({reads[i].buf, reads[i].len});
    }
    return {Status(), std::move(values)};
  }
  // These two are in no particular order. An absent key is a miss.
  Answer<Fields> hgetall(BytesArg key) const {
    return read_whole<Fields, larder_field>(larder_hgetall, key, [](const larder_field& field) {
      return std::pair(text_of(field.name), text_of(field.value));
    });
  }
  Answer<std::vector<std::string>> smembers(BytesArg key) const {
    return read_whole<std::vector<std::string>, larder_bytes>(larder_smembers, key, text_of);
  }
  Status sismember(BytesArg key, BytesArg member) const {
    return larder_sismember(handle_, key.data(), key.size(), member.data(), member.size(), 0);
  }
  Answer<double> zscore(BytesArg key, BytesArg member) const {
    double score = 0;
    Status status =
        larder_zscore(handle_, key.data(), key.size(), member.data(), member.size(), 0, &score);
    return {std::move(status), score};
  }

  // ---- Writes, beside those of Writer ----

  // Deletes the keys that match a Redis glob, and counts them. It may outlast the timeout.
  Answer<uint64_t> del_matching(BytesArg pattern) const {
    uint64_t deleted = 0;
    Status status =
        larder_del_matching(handle_, pattern.data(), pattern.size(), nullptr, 0, &deleted);
    return {std::move(status), deleted};
  }
  Answer<std::string> getdel(BytesArg key) const {
    std::string value;
    Status status = fill(value, [&](void* buf, size_t cap, size_t* len) {
      return larder_getdel(handle_, key.data(), key.size(), buf, cap, len);
    });
    return {std::move(status), std::move(value)};
  }
  // Reads a value and replaces its expiry; Expiry() removes it.
  Answer<std::string> getex(BytesArg key, Expiry expiry) const {
    std::string value;
    Status status = fill(value, [&](void* buf, size_t cap, size_t* len) {
      return larder_getex(handle_, key.data(), key.size(), expiry.ms(), expiry.flags(), buf, cap,
                          len);
    });
    return {std::move(status), std::move(value)};
  }
  // After a failure or a miss, the value is past any limit: see Counter::kNotCounted.
  Answer<Counter> incr(BytesArg key, int64_t by = 1, const IncrOptions& options = {}) const {
    Counter counter;
    int64_t deadline_ms = 0;
    Status status = add(key, by, options, &counter.value, &deadline_ms);
    if (!status) return {status, {by < 0 ? -Counter::kNotCounted : Counter::kNotCounted, {}}};
    if (deadline_ms != LARDER_NO_TTL) counter.deadline.emplace(Deadline::duration(deadline_ms));
    return {status, counter};
  }

  // client.post().set(key, value) returns once queued.
  Writer post() const { return {handle_, LARDER_POST}; }
  // Waits for all that was posted, and reports the gravest failure since the last sync.
  Status sync() const { return larder_sync(handle_); }

  // On a miss, one caller on the host runs its function while the others wait for the value. The
  // function returns a string or other bytes. To fail, it returns an empty optional or throws.
  template <class Compute, bool kCatches = compute_detail::kHasExceptions>
  Answer<std::string> get_or_compute(BytesArg key, Expiry ttl, Compute&& compute,
                                     const ComputeOptions& options = {}) const {
    if (options.stored != nullptr) *options.stored = LARDER_MISS;
    if (ttl.flags() != 0) return Status(LARDER_INVALID_ARGUMENT, "give a TTL, not a deadline");
    compute_detail::Computing<Compute, kCatches> state{compute, {}, {}};
    larder_computation work{key.data(),
                            key.size(),
                            ttl.ms(),
                            options.stale_for.count(),
                            options.lease.count(),
                            state.run,
                            state.take,
                            nullptr,
                            &state,
                            LARDER_MISS};
    Status status = larder_get_or_compute_within(handle_, &work, options.max_wait.count());
    if (options.stored != nullptr) *options.stored = work.stored;
    if (state.thrown) std::rethrow_exception(state.thrown);
    if (!status) return status;
    return {std::move(status), std::move(state.value).value_or("")};
  }

  // Runs a Redis command: command({"zadd", key, "1", member}). If the reply is an error, message()
  // gives that error's text.
  Answer<Reply> command(const Strings& words) const {
    larder_reply* reply = nullptr;
    Status status = larder_command(handle_, words.data(), words.size(), &reply);
    return {std::move(status), Reply(reply)};
  }
  // Runs a Lua script, with these as its KEYS and ARGV. If it ends in an error, message() is that.
  Answer<Reply> eval(std::string_view script, const Strings& keys = {},
                     const Strings& args = {}) const {
    larder_reply* reply = nullptr;
    Status status = larder_eval(handle_, script.data(), script.size(), keys.data(), keys.size(),
                                args.data(), args.size(), &reply);
    return {std::move(status), Reply(reply)};
  }

  // ---- Questions for the daemon ----

  Status ping() const { return larder_ping(handle_); }
  // With a transparent upstream, this and a scan cover the upstream's keys. With any other upstream
  // they cover this host's copies.
  Answer<uint64_t> size() const {
    uint64_t keys = 0;
    Status status = larder_size(handle_, &keys);
    return {status, keys};
  }

  // One step of a walk that starts and ends at cursor 0; gives the next cursor.
  // on_key(std::string_view) may call Larder, and must not throw.
  template <class OnKey>
  Answer<uint64_t> scan_step(uint64_t cursor, BytesArg pattern, size_t count, OnKey on_key) const {
    const char* bytes = pattern.size() == 0 ? "" : pattern.data();  // null would mean every key
    Status status =
        larder_scan(handle_, &cursor, bytes, pattern.size(), count, call<OnKey>, &on_key);
    return {status, status ? cursor : 0};
  }
  // The whole walk. A key that is there throughout comes at least once.
  template <class OnKey>
  Status scan(BytesArg pattern, OnKey on_key) const {
    constexpr size_t kStep = 1000;
    for (uint64_t cursor = 0;;) {
      auto next = scan_step(cursor, pattern, kStep, [&](auto key) { on_key(key); });
      cursor = *next;
      if (cursor == 0) return next;
    }
  }
  // The whole walk, with sizes and deadlines: on_key(const larder_key_info&). It counts as no read.
  // With an upstream, it sees only this host's copies, in either mode.
  template <class OnKey>
  Status survey(BytesArg pattern, OnKey on_key) const {
    constexpr size_t kStep = 1000;
    const char* bytes = pattern.size() == 0 ? "" : pattern.data();
    const auto pass = [](void* function, const larder_key_info* info) noexcept {
      (*static_cast<OnKey*>(function))(*info);
    };
    for (uint64_t cursor = 0;;) {
      Status status = larder_survey(handle_, &cursor, bytes, pattern.size(), kStep, pass, &on_key);
      if (!status || cursor == 0) return status;
    }
  }

  // Redis's "name:value" lines. An empty section is all but "clientstats".
  Answer<std::string> info(const std::string& section = "") const {
    std::string text;
    auto append = [&](std::string_view piece) { text += piece; };
    Status status = larder_info(handle_, section.empty() ? nullptr : section.c_str(),
                                call<decltype(append)>, &append);
    return {std::move(status), std::move(text)};
  }
  // The name and value of each setting that matches the glob.
  Answer<Settings> config_get(const std::string& pattern) const {
    Settings settings;
    auto append = [&, is_name = true](std::string_view text) mutable {
      (is_name ? settings.emplace_back().first : settings.back().second) = text;
      is_name = !is_name;
    };
    Status status = larder_config_get(handle_, pattern.c_str(), call<decltype(append)>, &append);
    return {std::move(status), std::move(settings)};
  }
  Status config_set(const std::string& name, const std::string& value) const {
    return larder_config_set(handle_, name.c_str(), value.c_str());
  }
  // Returns once a new snapshot is on disk, so open the client with a timeout to match.
  Status save() const { return larder_save(handle_); }

 private:
  static constexpr size_t kSmallValue = 1024;

  template <class Function>
  static void call(void* function, const void* bytes, size_t len) noexcept {
    (*static_cast<Function*>(function))(std::string_view(static_cast<const char*>(bytes), len));
  }

  static std::string text_of(larder_bytes bytes) {
    return {static_cast<const char*>(bytes.data), bytes.len};
  }

  template <class List, class Element, class Function, class Convert>
  Answer<List> read_whole(Function function, BytesArg key, Convert convert) const {
    WholeRead<Element> whole;
    Status status = whole.read(
        [&](auto... outputs) { return function(handle_, key.data(), key.size(), 0, outputs...); });
    List list;
    list.reserve(whole.elements().size());
    for (const Element& element : whole.elements()) list.push_back(convert(element));
    return {std::move(status), std::move(list)};
  }

  // Reads a value of unknown size. Small ones pass through the stack, so that a miss allocates
  // nothing and a short string is not padded out to its capacity first.
  template <class Read>
  static larder_status fill(std::string& value, Read read) {
    std::array<char, kSmallValue> small;
    SpanArg<char> buffer = value.size() > small.size() ? SpanArg<char>(value) : small;
    size_t len = 0;
    larder_status code = LARDER_OK;
    while ((code = read(buffer.data(), buffer.size(), &len)) == LARDER_BUFFER_TOO_SMALL) {
      // Doubling bounds the tries, even if a writer keeps lengthening the value.
      value.resize(std::max(len, std::min<size_t>(2 * buffer.size(), LARDER_MAX_VALUE_SIZE)));
      buffer = value;
    }
    if (code != LARDER_OK) {
      value.clear();
    } else if (buffer.data() == small.data()) {
      value.assign(small.data(), len);
    } else {
      value.resize(len);
    }
    return code;
  }
};

}  // namespace larder

#endif  // LARDER_LARDER_HPP
