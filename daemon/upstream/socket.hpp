// A stream of bytes to a server: it looks up the name, connects, and encrypts. It never waits.
#pragma once

#include <functional>
#include <future>
#include <optional>
#include <string>

#include "base/event_loop.hpp"
#include "daemon/upstream/tls.hpp"

namespace larder::upstream {

class Socket {
 public:
  // None of these may destroy the socket.
  class Listener {
   public:
    virtual ~Listener() = default;
    // The server has sent something, or has taken something.
    virtual void on_progress() = 0;
    virtual void on_bytes(std::string_view bytes) = 0;
    virtual void on_closed(std::string_view cause) = 0;
  };

  struct Target {
    Endpoint endpoint;
    std::string address{};  // if the host has been looked up already
    size_t attempt = 0;     // each takes the next of a host's addresses
  };

  Socket(EventLoop& loop, Target target, std::unique_ptr<TlsSession> tls, Listener& listener);

  // What is added to this goes out from the next step on.
  std::string& output() { return output_; }
  void step();
  // Tells the server that nothing more will come, once the output has gone.
  void end_output() { ends_output_ = true; }
  void close();

  // While this is true, step() must be called often, since no event announces the result.
  bool is_resolving() const { return resolved_.valid(); }
  const std::string& address() const { return target_.address; }

  bool is_paused = false;  // from the next step on, it does not read

 private:
  void connect();
  void write();
  void read();
  void fail(std::string_view cause);

  EventLoop& loop_;
  Target target_;
  std::unique_ptr<TlsSession> tls_;
  Listener& listener_;
  std::future<Result<std::string>> resolved_;
  Fd fd_;
  std::optional<EventLoop::Watch> watch_;
  std::string output_;
  size_t taken_ = 0;  // of the output
  std::string encrypted_;
  bool closed_ = false;
  bool ends_output_ = false;
};

}  // namespace larder::upstream
