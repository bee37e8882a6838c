// One command on its way through: its words, where its reply goes, and Redis's common errors.
#pragma once

#include <fmt/core.h>

#include <optional>

#include "base/text.hpp"
#include "daemon/resp/hub.hpp"
#include "daemon/resp/session.hpp"

namespace larder::resp {

using commands::Op;
using commands::Reply;
using commands::Status;

// As much of a client's word as Redis repeats in an error.
inline std::string_view excerpt(std::string_view word, size_t most = 128) {
  return word.substr(0, std::min(word.find('\0'), most));
}

struct Call {
  Session& session;
  const Command& command;
  Words words;
  Hub& hub = session.hub();
  commands::Commands& commands = hub.commands;
  Output& out = session.output();

  size_t size() const { return words.size(); }
  std::string_view operator[](size_t index) const { return words[index]; }
  bool is(size_t index, std::string_view lower) const { return equals_lower(words[index], lower); }

  store::Keyspace& keyspace() const { return commands.engine().keyspace(); }
  store::Key key(size_t index = 1) const { return keyspace().key(session.database, words[index]); }

  // Each of these replies with the error if it returns nothing.
  std::optional<int64_t> integer(
      size_t index, std::string_view otherwise = "value is not an integer or out of range") {
    const auto value = parse_integer(words[index]);
    if (!value) error(otherwise);
    return value;
  }
  std::optional<int> small_integer(size_t index, std::string_view otherwise = {});
  std::optional<int> database(size_t index);

  void error(std::string_view message) { out.error(fmt::format("ERR {}", message)); }
  void syntax_error() { error("syntax error"); }
  void arity_error() { error(arity_message(command)); }
  void invalid_expire_time() {
    error(fmt::format("invalid expire time in '{}' command", command.name));
  }
  static std::string arity_message(const Command& command) {
    return fmt::format("wrong number of arguments for '{}' command", command.name);
  }

  // Of the keys from this word on, so that a reply that would be too long is never copied. It stops
  // counting once it is.
  size_t size_of_local_values(size_t first) const;

  // Whether the command must stop: the reply is a failure, which this passes on, or is unfinished.
  // A miss or an unmet condition is neither.
  bool failed(const Reply& reply);

  // The usual ways to pass on a reply, or its failure.
  void value(const Reply& reply) {
    if (!failed(reply)) reply.status == Status::kOk ? out.bulk(reply.data) : out.null();
  }
  void number(const Reply& reply) {
    if (!failed(reply)) out.integer(reply.integer);
  }
  void whether(const Reply& reply) {
    if (!failed(reply)) out.integer(reply.status == Status::kOk ? 1 : 0);
  }
  void ok(const Reply& reply) {
    if (!failed(reply)) reply.status == Status::kOk ? out.ok() : out.null();
  }
  void count(size_t things) { out.integer(static_cast<int64_t>(things)); }
};

// How a command gives a time.
struct TimeUnit {
  int64_t milliseconds;
  bool absolute;

  // Nothing if it is past 64 bits.
  std::optional<int64_t> deadline(int64_t amount, int64_t now) const {
    int64_t time = 0;
    if (__builtin_mul_overflow(amount, milliseconds, &time) ||
        __builtin_add_overflow(time, absolute ? 0 : now, &time)) {
      return std::nullopt;
    }
    return std::min(time, shm::kNoDeadline - 1);
  }
};

inline constexpr TimeUnit kSeconds{1000, false};
inline constexpr TimeUnit kMilliseconds{1, false};
inline constexpr TimeUnit kUnixSeconds{1000, true};
inline constexpr TimeUnit kUnixMilliseconds{1, true};

// Checks a request, and then runs it or queues it.
void dispatch(Session& session, Words words);
// Runs a request that has passed those checks.
void execute(Session& session, const Command& command, Words words);
// The same, if it names keys and the session's database has an upstream.
void execute_upstream(Call& call, commands::Upstream& upstream);

inline constexpr std::string_view kNoUpstreamTransactions =
    "a database with an upstream takes no MULTI or WATCH; send the commands without them";

}  // namespace larder::resp
