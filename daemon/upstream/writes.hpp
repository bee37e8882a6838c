// Larder's writes, in the commands of Redis 6.2.
#pragma once

#include "daemon/upstream/link.hpp"

namespace larder::upstream {

inline constexpr commands::Reply kValueTooLarge{
    .status = commands::Status::kTooLarge,
    .data = "the upstream's value is longer than 64 MiB; read it from there"};

// Two replies to PTTL.
inline constexpr int64_t kNoPttl = -1;
inline constexpr int64_t kAbsentPttl = -2;

struct Translation {
  std::vector<std::string> keys;
  std::vector<Command> commands;  // atomic, if there are several
  // From their replies, none of which is an error. The result may point into them.
  std::function<commands::Reply(const std::vector<Value>&)> interpret;
};

// The request changes keys, and is no clear. `now` is Unix time.
Result<Translation> translate(const commands::Request& request, int64_t now);

// The deadline that a reply to PTTL stands for, at the earliest, if it was asked at `asked_ms`.
int64_t deadline_from(const Value& pttl, int64_t asked_ms);

}  // namespace larder::upstream
