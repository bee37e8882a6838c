// Runs Redis's Lua scripts in a sandbox, and keeps them compiled. It knows nothing of keys: a
// script's commands go to a Host.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/result.hpp"
#include "daemon/reply/writer.hpp"
#include "daemon/store/clock.hpp"

namespace larder::lua {

struct Limits {
  int64_t time_us;  // script-time-limit
  size_t memory;    // script-memory-limit: for Lua's heap and Host::memory() together
};

class Host {
 public:
  virtual ~Host() = default;
  // Runs a redis.call() or redis.pcall(), and writes its one reply, which may be an error.
  // `words` is never empty.
  virtual void call(Words words, reply::Writer& out) = 0;
  // What the script's writes take so far.
  virtual size_t memory() const = 0;
};

struct Script {
  std::string sha;               // 40 digits, in lower case
  bool no_writes = false;        // its first line is "#!lua flags=no-writes"
  bool declares_writes = false;  // its first line is "#!lua" without that flag
};

class Interpreter {
 public:
  // A full cache forgets the scripts that only EVAL has brought before those of SCRIPT LOAD.
  enum class Origin { kEval, kLoad };
  struct Statistics {
    size_t scripts = 0;
    size_t memory = 0;
    uint64_t evicted = 0;
  };

  explicit Interpreter(const store::Clock& clock);
  ~Interpreter();

  // Compiles it, unless it is known. The script is valid until the next load() or flush(). An error
  // is Redis's reply, with its code.
  Result<const Script*> load(std::string_view source, Origin origin, const Limits& limits);
  // In any letter case. Null if it is not known.
  const Script* find(std::string_view sha);
  void flush();

  // Writes one reply: what the script returns, or the error that it raises. If it passes a limit
  // instead, this returns the error to give, and whatever has been written must be taken back.
  std::optional<std::string> run(const Script& script, Words keys, Words arguments, Host& host,
                                 const Limits& limits, reply::Writer& out);

  Statistics statistics() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace larder::lua
