// A session with a small event loop, which collects only when the descriptor says so.
#pragma once

#include <gtest/gtest.h>
#include <larder/session.h>
#include <sys/epoll.h>

#include <map>
#include <set>

#include "shm/handshake.hpp"
#include "tests/support/calls.hpp"

namespace larder::test {

// A completion, copied.
struct Done {
  larder_status status;
  std::string message;
  std::string value;
  int64_t integer;
  int64_t deadline_ms;
  std::string reply;  // as in "[a 1 nil]"
};

inline std::string text_of(const larder_reply* reply) {
  switch (larder_reply_type_of(reply)) {
    case LARDER_REPLY_NULL: return "nil";
    case LARDER_REPLY_INTEGER: return std::to_string(larder_reply_integer(reply));
    case LARDER_REPLY_ARRAY: {
      std::string text = "[";
      for (size_t i = 0; i < larder_reply_count(reply); ++i) {
        text.append(i == 0 ? "" : " ").append(text_of(larder_reply_element(reply, i)));
      }
      return text + ']';
    }
    default:
      size_t size = 0;
      const char* bytes = larder_reply_bytes(reply, &size);
      return {bytes, size};
  }
}

// Its period is prime, so a piece that is out of place shows.
inline std::string patterned(size_t size) {
  std::string value;
  for (int i = 0; i < 251; ++i) value += static_cast<char>(size + i);
  while (value.size() < size) value.append(value, 0, size - value.size());
  value.resize(size);
  return value;
}

struct SessionOptions {
  // No test lasts this long, so none can pass because a timeout made up for a lost wake-up.
  std::chrono::milliseconds timeout = std::chrono::hours(1);
  bool fail_fast = false;
  bool by_edge = true;
};

class SessionOwner {
 public:
  using Tag = uint64_t;

  explicit SessionOwner(const std::string& socket, SessionOptions chosen = {}) {
    const std::unique_ptr<larder_options, decltype(&larder_options_free)> options(
        larder_options_new(), larder_options_free);
    larder_options_set_lazy_connect(options.get(), 1);
    larder_options_set_timeout(options.get(), chosen.timeout.count());
    larder_options_set_fail_fast(options.get(), chosen.fail_fast ? 1 : 0);
    larder_client* client = nullptr;
    require_ok(larder_open(socket.c_str(), options.get(), &client));
    handle_.reset(client);
    require_ok(larder_session_open(client, &session_));
    epoll_event event{EPOLLIN | (chosen.by_edge ? EPOLLET : 0U), {}};
    require(epoll_ctl(poll_set_.get(), EPOLL_CTL_ADD, larder_session_fd(session_), &event) == 0,
            "epoll_ctl");
  }
  SessionOwner(const SessionOwner&) = delete;
  SessionOwner& operator=(const SessionOwner&) = delete;
  ~SessionOwner() { close(); }

  void close() { larder_session_close(std::exchange(session_, nullptr)); }
  larder_session* session() const { return session_; }
  const Handle& handle() const { return handle_; }

  // ---- Starting. A call is made on client(), and its status is passed to started(). ----

  Tag new_tag() { return ++last_tag_; }
  larder_client* client() { return larder_session_client(session_, new_tag()); }
  Tag started(larder_status status) {
    require(status == LARDER_PENDING, std::string("not pending: ") + larder_strerror(status));
    under_way_.insert(last_tag_);
    return last_tag_;
  }
  Done finish(larder_status status) { return await(started(status)); }

  larder_status set(std::string_view key, std::string_view value, unsigned flags = 0) {
    const larder_write write{key.data(), key.size(), value.data(), value.size(), LARDER_NO_TTL};
    return larder_set_with(client(), &write, flags, nullptr, 0);
  }
  larder_status incr(std::string_view key, unsigned flags = 0) {
    return larder_incr_with(client(), key.data(), key.size(), 1, LARDER_NO_TTL, flags, nullptr,
                            nullptr);
  }
  // These two have no buffer, so they are for what only the daemon can answer.
  larder_status get(std::string_view key) {
    return larder_get(client(), key.data(), key.size(), nullptr, 0, nullptr);
  }
  larder_status getex(std::string_view key) {
    return larder_getex(client(), key.data(), key.size(), LARDER_NO_TTL, 0, nullptr, 0, nullptr);
  }
  larder_status command(std::initializer_list<std::string_view> words) {
    std::vector<larder_bytes> list;
    for (const std::string_view word : words) list.push_back({word.data(), word.size()});
    return larder_command(client(), list.data(), list.size(), nullptr);
  }
  larder_status sync() { return larder_sync(client()); }
  larder_status ping() { return finish(larder_ping(client())).status; }
  void connect() { require_ok(ping()); }

  struct Asked {
    Tag tag;
    uint64_t lease;
  };
  static constexpr larder_lease_terms kLongLease{0, 3'600'000, LARDER_NO_TTL};

  Asked ask(std::string_view key, larder_lease_terms terms = kLongLease) {
    std::array<char, 64> buffer{};
    larder_read read{key.data(), key.size(), buffer.data(), buffer.size(), 0, 0, LARDER_OK};
    uint64_t lease = 0;
    const Tag tag =
        started(larder_session_get_or_lease(session_, new_tag(), &read, &terms, &lease));
    return {tag, lease};
  }
  uint64_t hold(std::string_view key, larder_lease_terms terms = kLongLease) {
    const Asked asked = ask(key, terms);
    require(await(asked.tag).status == LARDER_MISS, "the lease was not granted");
    return asked.lease;
  }
  larder_status fulfil(uint64_t lease, std::string_view value, int64_t ttl_ms = LARDER_NO_TTL) {
    return larder_session_fulfil(session_, new_tag(), lease, value.data(), value.size(), ttl_ms);
  }

  // ---- Collecting. It throws at a completion that is not expected, or that comes twice. ----

  // False if the descriptor stayed quiet.
  bool turn(std::chrono::milliseconds wait) {
    epoll_event event{};
    if (epoll_wait(poll_set_.get(), &event, 1, static_cast<int>(wait.count())) != 1) return false;
    while (const larder_completion* done = larder_session_next(session_)) {
      require(under_way_.erase(done->tag) == 1, numbered("a stray completion: ", done->tag));
      done_[done->tag] = {done->status,
                          done->message,
                          {static_cast<const char*>(done->value.data), done->value.len},
                          done->integer,
                          done->deadline_ms,
                          done->reply != nullptr ? text_of(done->reply) : ""};
    }
    return true;
  }
  Done await(Tag tag) {
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    while (is_under_way(tag)) {
      require(turn(kPatience) && std::chrono::steady_clock::now() < deadline, "no completion came");
    }
    Done done = std::move(done_.at(tag));
    done_.erase(tag);
    return done;
  }
  // Keeps the loop running meanwhile.
  template <class Predicate>
  [[nodiscard]] bool run_until(Predicate done) {
    return wait_until([&] {
      turn({});
      return done();
    });
  }
  // A timer that was set for a request may fire once more, but a busy descriptor never stops.
  [[nodiscard]] bool falls_quiet() {
    for (int turns = 0; turns < 10; ++turns) {
      if (!turn(std::chrono::milliseconds(30))) return true;
    }
    return false;
  }
  bool is_under_way(Tag tag) const { return under_way_.contains(tag); }

 private:
  Handle handle_;
  larder_session* session_ = nullptr;
  shm::Fd poll_set_{epoll_create1(EPOLL_CLOEXEC)};
  Tag last_tag_ = 0;
  std::set<Tag> under_way_;
  std::map<Tag, Done> done_;
};

using Tags = std::vector<SessionOwner::Tag>;

}  // namespace larder::test
