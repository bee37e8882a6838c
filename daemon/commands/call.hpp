// One Redis command on its way through: its words, where its reply goes, and Redis's common errors.
#pragma once

#include <fmt/format.h>

#include <optional>

#include "base/text.hpp"
#include "daemon/commands/commands.hpp"

namespace larder::commands {

inline constexpr std::string_view kReadsCutShort =
    "ERR the transaction has run for half a second; read outside MULTI, or split it";

inline constexpr std::string_view kNoKeysCounted = "numkeys should be greater than 0";

// As much of a client's word as Redis repeats in an error.
inline std::string_view excerpt(std::string_view word, size_t most = 128) {
  return word.substr(0, std::min(word.find('\0'), most));
}

struct Call {
  Commands& commands;
  Client& client;
  const Command& command;
  Words words;
  reply::Writer& out;  // the client's, or its script's
  Operations& operations = commands.operations();

  size_t size() const { return words.size(); }
  std::string_view operator[](size_t index) const { return words[index]; }
  bool is(size_t index, std::string_view lower) const { return equals_lower(words[index], lower); }

  // Whether the words end before `index`, or have only SYNC or ASYNC there.
  bool ends_with_flush_mode(size_t index) const {
    return size() == index || (size() == index + 1 && (is(index, "sync") || is(index, "async")));
  }

  store::Keyspace& keyspace() const { return commands.engine().keyspace(); }
  store::Key key(size_t index = 1) const { return keyspace().key(client.database, words[index]); }

  // Each of these replies with the error if it returns nothing.
  std::optional<int64_t> integer(
      size_t index, std::string_view otherwise = "value is not an integer or out of range") {
    const auto value = parse_integer(words[index]);
    if (!value) error(otherwise);
    return value;
  }
  std::optional<int64_t> at_least(int64_t least, size_t index, std::string_view otherwise);
  // Any integer but INT64_MIN, which cannot be negated.
  std::optional<int64_t> negatable_integer(size_t index);
  std::optional<int> small_integer(size_t index, std::string_view otherwise = {});
  std::optional<int> database(size_t index);

  void error(std::string_view message) { out.error(fmt::format("ERR {}", message)); }
  void syntax_error() { error("syntax error"); }
  void arity_error() { out.error(arity_error_of(command)); }
  void invalid_expire_time() {
    error(fmt::format("invalid expire time in '{}' command", command.name));
  }
  static std::string arity_error_of(const Command& command) {
    return fmt::format("ERR wrong number of arguments for '{}' command", command.name);
  }

  // Whether the command must stop, because `reply` is a failure or is unfinished. A failure is also
  // written to the client. A miss or an unmet condition does not count as a failure.
  bool failed(const Reply& reply) {
    if (is_answer(reply) || reply.status == Status::kConditionFailed) return false;
    if (reply.status != kUnfinished) out.error(error_of(reply));
    return true;
  }
  static std::string error_of(const Reply& failure);

  // Hands the rest of the command to `job`, which writes the reply now or in later turns. A
  // transaction has no later turns, so there the job runs at once, until it ends or the time
  // for reads runs out.
  void continue_with(std::unique_ptr<Job> job);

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

}  // namespace larder::commands
