#include "client/cli/command.hpp"

namespace larder::cli {
namespace {

constexpr Deadline kLongAgo{std::chrono::milliseconds(1)};

// Redis's answers, and its rounding to the nearest unit.
template <Unit kUnit>
Action ttl(Arguments& args) {
  return [key = args.word("key")](const Context& c) -> Status {
    constexpr auto kScale = static_cast<int64_t>(kUnit);
    auto answer = c.client.ttl(key);
    if (const auto left = *answer) {
      c.out.number((left->count() + kScale / 2) / kScale);
    } else if (!answer.failed()) {
      c.out.number(answer.miss() ? -2 : -1);
    }
    return answer;
  };
}

// Time is a duration or a Deadline. As in Redis, zero or less deletes the key.
template <Unit kUnit, class Time>
Action expire(Arguments& args) {
  const std::string_view key = args.word("key");
  const std::chrono::milliseconds time = args.time(kUnit);
  const Expiry expiry = time.count() > 0 ? Expiry(Time(time)) : Expiry(kLongAgo);
  return [=](const Context& c) { return c.print_flag(c.writer().expire(key, expiry)); };
}

Action persist(Arguments& args) {
  return
      [key = args.word("key")](const Context& c) { return c.print_flag(c.writer().persist(key)); };
}

Action getex(Arguments& args) {
  const std::string_view key = args.word("key");
  const std::optional<Expiry> expiry = args.accept("persist") ? Expiry() : args.accept_expiry();
  return [=](const Context& c) {
    return c.print_value(expiry ? c.client.getex(key, *expiry) : c.client.get(key));
  };
}

}  // namespace

std::vector<Command> expiry_commands() {
  using enum Unit;
  using Ttl = std::chrono::milliseconds;
  return {
      with_json({"ttl", "KEY", "Print the seconds left; -1: no TTL, -2: no key", ttl<kSeconds>}),
      with_json({"pttl", "KEY", "Print the milliseconds left, or -1 or -2", ttl<kMilliseconds>}),
      {"expire", "KEY SECONDS", "Set a TTL", expire<kSeconds, Ttl>, kPostable},
      {"pexpire", "KEY MS", "Set a TTL", expire<kMilliseconds, Ttl>, kPostable},
      {"expireat", "KEY UNIX_SECONDS", "Set a deadline", expire<kSeconds, Deadline>, kPostable},
      {"pexpireat", "KEY UNIX_MS", "Set a deadline", expire<kMilliseconds, Deadline>, kPostable},
      {"persist", "KEY", "Remove a TTL", persist, kPostable},
      {"getex", "KEY [EXPIRY|PERSIST]", "Print a value and change its TTL", getex},
  };
}

}  // namespace larder::cli
