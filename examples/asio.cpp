// Larder under Boost.Asio: one descriptor drives a session, and no call blocks the loop. It starts
// a daemon of its own ($LARDERD, or larderd on PATH), and exits with 1 if a result is wrong.
#include <larder/session.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <functional>
#include <iostream>
#include <larder/testing.hpp>
#include <memory>
#include <stdexcept>
#include <unordered_map>

namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;
using boost::system::error_code;
using std::chrono::milliseconds;

using Result = larder::Answer<std::string>;
using Handler = std::function<void(const Result&)>;

// Each handler runs once, from the loop and never from the call that it was given to.
class AsyncCache {
 public:
  AsyncCache(asio::io_context& loop, const larder::Client& client) : descriptor_(loop) {
    larder_session* session = nullptr;
    const larder::Status opened = larder_session_open(client.handle(), &session);
    if (!opened) throw std::runtime_error(opened.message());
    session_.reset(session);
    descriptor_.assign(larder_session_fd(session));
    await_completions();
  }
  ~AsyncCache() { descriptor_.release(); }  // it is the session's to close

  void set(const std::string& key, const std::string& value, milliseconds ttl, Handler handler) {
    const uint64_t tag = ++last_tag_;
    const larder_status status = larder_set(client_for(tag), key.data(), key.size(), value.data(),
                                            value.size(), ttl.count());
    finish(tag, {status}, std::move(handler));
  }

  // Once the session is attached, this reads shared memory and needs no completion.
  void get(const std::string& key, Handler handler) {
    const uint64_t tag = ++last_tag_;
    const auto attempt = [&](larder_read& read) {
      return larder_get(client_for(tag), read.key, read.key_len, read.buf, read.cap, &read.len);
    };
    finish(tag, read_value(key, attempt), std::move(handler));
  }

  // On a miss, one caller on the host runs `compute`, which passes its result to its argument.
  void get_or_compute(const std::string& key, milliseconds ttl,
                      const std::function<void(Handler)>& compute, const Handler& handler) {
    const uint64_t tag = ++last_tag_;
    const larder_lease_terms terms{.stale_for_ms = 0, .lease_ms = 5000, .max_wait_ms = 10'000};
    uint64_t lease = 0;
    Result found = read_value(key, [&](larder_read& read) {
      return larder_session_get_or_lease(session_.get(), tag, &read, &terms, &lease);
    });
    finish(tag, std::move(found), [=, this](const Result& result) {
      if (!result.miss()) return handler(result);
      compute([=, this](const Result& made) {
        end_lease(lease, made, ttl);
        handler(made);
      });
    });
  }

 private:
  larder_client* client_for(uint64_t tag) { return larder_session_client(session_.get(), tag); }

  template <class Attempt>
  static Result read_value(const std::string& key, Attempt attempt) {
    for (std::string value(256, '\0');;) {
      larder_read read{key.data(), key.size(), value.data(), value.size(), 0, 0, LARDER_OK};
      const larder_status status = attempt(read);
      if (status != LARDER_OK && status != LARDER_BUFFER_TOO_SMALL) return {status};
      value.resize(read.len);
      if (status == LARDER_OK) return {status, std::move(value)};
    }
  }

  // The caller has its value even if it cannot be stored, so nobody waits for this completion.
  void end_lease(uint64_t lease, const Result& made, milliseconds ttl) {
    if (!made) return larder_session_release(session_.get(), lease);
    larder_session_fulfil(session_.get(), ++last_tag_, lease, made->data(), made->size(),
                          ttl.count());
  }

  // Only PENDING promises a completion. QUEUE_FULL reaches the handler as a failure.
  void finish(uint64_t tag, Result result, Handler handler) {
    if (result.code() == LARDER_PENDING) {
      handlers_.emplace(tag, std::move(handler));
    } else {
      asio::post(descriptor_.get_executor(),
                 [result = std::move(result), handler = std::move(handler)] { handler(result); });
    }
  }

  void await_completions() {
    descriptor_.async_wait(asio::posix::descriptor_base::wait_read, [this](error_code error) {
      if (error) return;  // the destructor cancelled the wait
      while (const larder_completion* done = larder_session_next(session_.get())) {
        auto waiting = handlers_.extract(done->tag);
        if (!waiting) continue;
        // These are copied, since they last only until the next completion.
        std::string value(larder::as_string_view({done->value.data, done->value.len}));
        finish(done->tag, {{done->status, done->message}, std::move(value)},
               std::move(waiting.mapped()));
      }
      await_completions();
    });
  }

  std::unique_ptr<larder_session, void (*)(larder_session*)> session_{nullptr,
                                                                      larder_session_close};
  asio::posix::stream_descriptor descriptor_;
  std::unordered_map<uint64_t, Handler> handlers_;
  uint64_t last_tag_ = 0;
};

void require(bool holds, const char* otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

void run(const std::string& socket) {
  // With lazy_connect, not even attaching waits: the session's first request does that.
  const auto client = larder::Client::open({.socket = socket, .timeout = 5s, .lazy_connect = true});
  require(client.ok(), client.message());
  asio::io_context loop;
  AsyncCache cache(loop, *client);

  int ticks = 0;
  asio::steady_timer ticker(loop);
  std::function<void(error_code)> tick = [&](error_code) {
    ++ticks;
    ticker.expires_after(10ms);
    ticker.async_wait(tick);
  };
  tick({});

  // This stands for a slow query, during which the other requests wait for its value.
  int renders = 0;
  int ticks_while_rendering = 0;
  const auto render = [&](const Handler& done) {
    ++renders;
    const auto query = std::make_shared<asio::steady_timer>(loop, 200ms);
    query->async_wait([&, query, done, before = ticks](error_code) {
      ticks_while_rendering = ticks - before;
      done({LARDER_OK, "<h1>Home</h1>"});
    });
  };

  constexpr int kRequests = 5;
  int served = 0;
  const auto serve = [&](const Result& page) {
    require(page.ok(), page.message());
    require(*page == "<h1>Home</h1>", "a request got the wrong page");
    if (++served == kRequests) loop.stop();
  };

  cache.set("greeting", "hello", 60s, [&](const Result& stored) {
    require(stored.ok(), stored.message());
    cache.get("greeting", [&](const Result& greeting) {
      require(*greeting == "hello", "the greeting did not come back");
      std::cout << "greeting: " << *greeting << '\n';
      for (int i = 0; i < kRequests; ++i) cache.get_or_compute("page:/", 60s, render, serve);
    });
  });

  loop.run_for(30s);
  std::cout << "requests: " << served << ", renders: " << renders
            << ", ticks during the render: " << ticks_while_rendering << '\n';
  require(served == kRequests && renders == 1, "the page was not rendered once for all");
  require(ticks_while_rendering > 0, "the loop was blocked");
}

}  // namespace

int main() try {
  const auto daemon = larder::TestDaemon::start();
  require(daemon.ok(), daemon.message());
  run(daemon->socket());
} catch (const std::exception& error) {
  std::cerr << "larder-asio: " << error.what() << '\n';
  return 1;
}
