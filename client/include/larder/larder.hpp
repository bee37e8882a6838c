// Larder's C++20 API: a header over the C API, whose comments give each call's limits.
// Failures are values. Nothing throws but std::bad_alloc, and the caller's own functions.
#ifndef LARDER_LARDER_HPP
#define LARDER_LARDER_HPP

#include <larder/larder.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <exception>
#include <initializer_list>
#include <larder/script.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace larder {

// How a call ended: done, declined (a miss, an unmet condition, a short buffer) or failed.
// Only a failure allocates.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(larder_status code, std::string message) : code_(code), message_(std::move(message)) {}
  // From the C call that this thread has just made.
  Status(larder_status code) : code_(code) {
    if (failed()) message_ = larder_last_error();
  }

  larder_status code() const { return code_; }
  bool ok() const { return code_ == LARDER_OK; }
  explicit operator bool() const { return ok(); }
  bool miss() const { return code_ == LARDER_MISS; }
  bool failed() const {
    return !ok() && !miss() && code_ != LARDER_CONDITION_FAILED && code_ != LARDER_BUFFER_TOO_SMALL;
  }
  // For a failure, the cause and the remedy. Valid as long as this object.
  const char* message() const {
    return message_.empty() ? larder_strerror(code_) : message_.c_str();
  }

 private:
  larder_status code_ = LARDER_OK;
  std::string message_;
};

// A status with a value, which is T() unless the status is ok.
template <class T>
class [[nodiscard]] Answer : public Status {
 public:
  Answer(Status status, T value = T()) : Status(std::move(status)), value_(std::move(value)) {}

  T& operator*() & { return value_; }
  const T& operator*() const& { return value_; }
  T operator*() && { return std::move(value_); }
  T* operator->() { return &value_; }
  const T* operator->() const { return &value_; }
  T value_or(T otherwise) const& { return ok() ? value_ : std::move(otherwise); }
  T value_or(T otherwise) && { return ok() ? std::move(value_) : std::move(otherwise); }

 private:
  T value_;
};

using Deadline = std::chrono::sys_time<std::chrono::milliseconds>;

// When a key goes: never (the default), after a duration, or at a time of the system clock.
// Both are rounded up to a millisecond.
class Expiry {
 public:
  constexpr Expiry() = default;
  template <class Rep, class Period>
  constexpr Expiry(std::chrono::duration<Rep, Period> ttl) : ms_(saturate(ttl)) {}
  template <class Duration>
  constexpr Expiry(std::chrono::sys_time<Duration> deadline)
      : ms_(saturate(deadline.time_since_epoch())), flags_(LARDER_DEADLINE) {}

  // As the C API takes it.
  constexpr int64_t ms() const { return ms_; }
  constexpr unsigned flags() const { return flags_; }

 private:
  // Keeps hours::max() from wrapping round into the past.
  template <class Duration>
  static constexpr int64_t saturate(Duration time) {
    constexpr double kFar = 0x1p62;
    const double ms = std::chrono::duration<double, std::milli>(time).count();
    if (ms >= kFar) return LARDER_NO_TTL;
    return ms > -kFar ? std::chrono::ceil<std::chrono::milliseconds>(time).count() : 0;
  }

  int64_t ms_ = LARDER_NO_TTL;
  unsigned flags_ = 0;
};

struct ClientOptions {
  std::string socket{};  // empty: $LARDER_SOCKET, else this user's daemon, else the system's
  int database = 0;
  std::chrono::milliseconds timeout{1000};
  std::string name{};  // empty: the program's
  bool lazy_connect = false;
};

struct SetOptions {
  bool keep_ttl = false;  // an existing key keeps its deadline, and the expiry is for a new one
  // At most one of these.
  bool if_absent = false;
  bool if_present = false;
  std::optional<std::string_view> if_equal{};
};

struct IncrOptions {
  Expiry expiry_if_new{};
  bool if_present = false;  // an absent key is a miss, not zero
};

struct ComputeOptions {
  // For this long after the TTL, one caller computes again while the others get the old value.
  std::chrono::milliseconds stale_for{0};
  std::chrono::milliseconds lease{LARDER_DEFAULT_LEASE_MS};  // then a waiter takes over
  Status* stored = nullptr;  // told how storing went; a miss if this call computed nothing
};

struct KeyValue {
  std::string_view key;
  std::string_view value;
  Expiry expiry{};
};

struct Counter {
  int64_t value = 0;
  std::optional<Deadline> deadline;
};

// The writes that can be posted. A Client waits for each to be applied; what Client::post() returns
// waits only until each is queued, and must not outlive that Client.
class Writer {
 public:
  Status set(std::string_view key, std::string_view value, Expiry expiry = {},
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

  // All or none. The expiries may be durations or times, but not some of each.
  Status set_many(std::span<const KeyValue> entries) const {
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
    return set_many(std::span(entries));
  }

  Status del(std::string_view key) const {
    return larder_del_with(handle_, key.data(), key.size(), flags_, nullptr, 0);
  }
  Status del_if_equal(std::string_view key, std::string_view expected) const {
    return larder_del_with(handle_, key.data(), key.size(), flags_ | LARDER_IF_EQUAL,
                           expected.data(), expected.size());
  }
  // Client::incr() also gives the sum.
  Status incr(std::string_view key, int64_t by = 1, const IncrOptions& options = {}) const {
    return add(key, by, options, nullptr, nullptr);
  }
  Status expire(std::string_view key, Expiry expiry) const {
    return larder_expire(handle_, key.data(), key.size(), expiry.ms(), flags_ | expiry.flags());
  }
  Status persist(std::string_view key) const {
    return larder_persist(handle_, key.data(), key.size(), flags_);
  }
  Status clear() const { return larder_clear(handle_, flags_); }
  Status clear_all() const { return larder_clear_all(handle_, flags_); }

 private:
  friend class Client;
  Writer(larder_client* handle, unsigned flags) : handle_(handle), flags_(flags) {}

  Status add(std::string_view key, int64_t by, const IncrOptions& options, int64_t* sum,
             int64_t* deadline_ms) const {
    unsigned flags = flags_ | options.expiry_if_new.flags();
    if (options.if_present) flags |= LARDER_IF_PRESENT;
    return larder_incr_with(handle_, key.data(), key.size(), by, options.expiry_if_new.ms(), flags,
                            sum, deadline_ms);
  }

  larder_client* handle_;
  unsigned flags_;
};

// A connection to one database. Threads may share it, and it survives fork().
class Client : public Writer {
 public:
  using Values = std::vector<std::optional<std::string>>;
  using Settings = std::vector<std::pair<std::string, std::string>>;

  static Answer<Client> open(const ClientOptions& options = {}) {
    larder_options* raw = larder_options_new();
    if (raw == nullptr) return Status(LARDER_OUT_OF_MEMORY, "this process is out of memory");
    larder_options_set_database(raw, options.database);
    larder_options_set_timeout(raw, options.timeout.count());
    larder_options_set_lazy_connect(raw, options.lazy_connect ? 1 : 0);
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

  Answer<std::string> get(std::string_view key) const {
    std::string value;
    Status status = get(key, value);
    return {std::move(status), std::move(value)};
  }
  // Reuses the memory of `value`, which `key` must not point into. Empties it unless ok.
  Status get(std::string_view key, std::string& value) const {
    return fill(value, [&](void* buf, size_t cap, size_t* len) {
      return larder_get(handle_, key.data(), key.size(), buf, cap, len);
    });
  }
  // Gives the value's size, also with LARDER_BUFFER_TOO_SMALL.
  Answer<size_t> get(std::string_view key, std::span<char> buffer) const {
    size_t len = 0;
    Status status = larder_get(handle_, key.data(), key.size(), buffer.data(), buffer.size(), &len);
    return {status, len};
  }

  // Into the caller's buffers: see each read's status.
  Status get_many(std::span<larder_read> reads) const {
    return larder_get_many(handle_, reads.data(), reads.size());
  }
  // One value for each key, empty for a miss.
  Answer<Values> get_many(std::span<const std::string_view> keys) const {
    constexpr size_t kBatch = 32;
    std::array<std::array<char, kSmallValue / 2>, kBatch> buffers;
    std::array<larder_read, kBatch> reads;
    Values values(keys.size());
    for (size_t first = 0; first < keys.size(); first += kBatch) {
      const auto batch = keys.subspan(first, std::min(kBatch, keys.size() - first));
      for (size_t i = 0; i < batch.size(); ++i) {
        reads[i] = {
            batch[i].data(), batch[i].size(), buffers[i].data(), buffers[i].size(), 0, 0, {}};
      }
      if (Status status = get_many(std::span(reads).first(batch.size())); !status) return status;
      for (size_t i = 0; i < batch.size(); ++i) {
        if (reads[i].status == LARDER_OK) {
          values[first + i].emplace(buffers[i].data(), reads[i].len);
        } else if (reads[i].status != LARDER_MISS) {
          Answer<std::string> alone = get(batch[i]);
          if (alone.failed()) return Status(alone);
          if (alone) values[first + i] = std::move(*alone);
        }
      }
    }
    return {Status(), std::move(values)};
  }
  Answer<Values> get_many(std::initializer_list<std::string_view> keys) const {
    return get_many(std::span(keys));
  }

  Status exists(std::string_view key) const {
    return larder_exists(handle_, key.data(), key.size());
  }
  // The time left, which is empty for a key that never expires.
  Answer<std::optional<std::chrono::milliseconds>> ttl(std::string_view key) const {
    int64_t ms = 0;
    Status status = larder_ttl(handle_, key.data(), key.size(), &ms);
    if (!status || ms == LARDER_NO_TTL) return status;
    return {status, std::chrono::milliseconds(ms)};
  }

  // ---- Writes, beside those of Writer ----

  Answer<std::string> getdel(std::string_view key) const {
    std::string value;
    Status status = fill(value, [&](void* buf, size_t cap, size_t* len) {
      return larder_getdel(handle_, key.data(), key.size(), buf, cap, len);
    });
    return {std::move(status), std::move(value)};
  }
  // Reads a value and replaces its expiry; Expiry() removes it.
  Answer<std::string> getex(std::string_view key, Expiry expiry) const {
    std::string value;
    Status status = fill(value, [&](void* buf, size_t cap, size_t* len) {
      return larder_getex(handle_, key.data(), key.size(), expiry.ms(), expiry.flags(), buf, cap,
                          len);
    });
    return {std::move(status), std::move(value)};
  }
  Answer<Counter> incr(std::string_view key, int64_t by = 1,
                       const IncrOptions& options = {}) const {
    Counter counter;
    int64_t deadline_ms = 0;
    Status status = add(key, by, options, &counter.value, &deadline_ms);
    if (!status) return status;
    if (deadline_ms != LARDER_NO_TTL) counter.deadline.emplace(Deadline::duration(deadline_ms));
    return {status, counter};
  }

  // client.post().set(key, value) returns once queued.
  Writer post() const { return {handle_, LARDER_POST}; }
  // Waits for all that was posted, and reports the gravest failure since the last sync.
  Status sync() const { return larder_sync(handle_); }

  // On a miss, one caller on the host runs its function while the others wait for the value. The
  // function returns a string. To fail, it returns an empty optional or throws.
  template <class Compute>
  Answer<std::string> get_or_compute(std::string_view key, Expiry ttl, Compute&& compute,
                                     const ComputeOptions& options = {}) const {
    if (ttl.flags() != 0) return Status(LARDER_INVALID_ARGUMENT, "give a TTL, not a deadline");
    Computing<Compute> state{compute, {}, {}};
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
    Status status = larder_get_or_compute(handle_, &work);
    if (options.stored != nullptr) *options.stored = work.stored;
    if (state.thrown) std::rethrow_exception(state.thrown);
    if (!status) return status;
    return {std::move(status), std::move(state.value).value_or("")};
  }

  // Runs a Lua script, with these as its KEYS and ARGV. If it ends in an error, message() is that.
  Answer<Reply> eval(std::string_view script, const ScriptInputs& keys = {},
                     const ScriptInputs& args = {}) const {
    larder_reply* reply = nullptr;
    Status status = larder_eval(handle_, script.data(), script.size(), keys.data(), keys.size(),
                                args.data(), args.size(), &reply);
    return {std::move(status), Reply(reply)};
  }

  // ---- Questions for the daemon ----

  Status ping() const { return larder_ping(handle_); }
  Answer<uint64_t> size() const {
    uint64_t keys = 0;
    Status status = larder_size(handle_, &keys);
    return {status, keys};
  }

  // One step of a walk that starts and ends at cursor 0; gives the next cursor.
  // on_key(std::string_view) may call Larder, and must not throw.
  template <class OnKey>
  Answer<uint64_t> scan_step(uint64_t cursor, std::string_view pattern, size_t count,
                             OnKey on_key) const {
    const char* bytes = pattern.empty() ? "" : pattern.data();  // null would mean every key
    Status status =
        larder_scan(handle_, &cursor, bytes, pattern.size(), count, call<OnKey>, &on_key);
    return {status, status ? cursor : 0};
  }
  // The whole walk. A key that is there throughout comes at least once.
  template <class OnKey>
  Status scan(std::string_view pattern, OnKey on_key) const {
    constexpr size_t kStep = 1000;
    for (uint64_t cursor = 0;;) {
      auto next = scan_step(cursor, pattern, kStep, [&](auto key) { on_key(key); });
      cursor = *next;
      if (cursor == 0) return next;
    }
  }
  // The whole walk, with sizes and deadlines: on_key(const larder_key_info&). It counts as no read.
  template <class OnKey>
  Status survey(std::string_view pattern, OnKey on_key) const {
    constexpr size_t kStep = 1000;
    const char* bytes = pattern.empty() ? "" : pattern.data();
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

  // Carries a value, or an exception, across the C API.
  template <class Compute>
  struct Computing {
    Compute& compute;
    std::optional<std::string> value;
    std::exception_ptr thrown;

    static int run(void* context, const void** bytes, size_t* len) noexcept {
      auto& self = *static_cast<Computing*>(context);
      self.assign(self.compute);
      if (!self.value) return 1;
      *bytes = self.value->data();
      *len = self.value->size();
      return 0;
    }
    static void take(void* context, const void* bytes, size_t len) noexcept {
      auto& self = *static_cast<Computing*>(context);
      if (!self.value)
        self.assign([&] { return std::string(static_cast<const char*>(bytes), len); });
    }
    template <class Make>
    void assign(Make&& make) noexcept {
      try {
        value = make();
      } catch (...) {
        thrown = std::current_exception();
      }
    }
  };

  // Reads a value of unknown size. Small ones pass through the stack, so that a miss allocates
  // nothing and a short string is not padded out to its capacity first.
  template <class Read>
  static larder_status fill(std::string& value, Read read) {
    std::array<char, kSmallValue> small;
    std::span<char> buffer = value.size() > small.size() ? std::span<char>(value) : small;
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
