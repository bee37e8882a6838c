#pragma once

#include <larder/larder.hpp>
#include <string>
#include <utility>

#include "base/text.hpp"

namespace larder::cli {

// Scripts depend on these numbers, and docs/cli.md lists them.
enum ExitCode {
  kDone = 0,
  kDeclined = 1,  // a miss, or a condition that did not hold
  kUsage = 2,
  kUnavailable = 3,
  kRefused = 4,
  kOutcomeUnknown = 5,
  kInputOutput = 6,
  kBadFile = 7,
  kScriptFailed = 8,  // unlike a refusal, it may have written first
  kLeftOut = 9,       // a transfer ran to its end, but without some keys
};

constexpr ExitCode exit_code_of(larder_status status) {
  switch (status) {
    case LARDER_OK: return kDone;
    case LARDER_MISS:
    case LARDER_CONDITION_FAILED: return kDeclined;
    case LARDER_UNAVAILABLE:
    case LARDER_PERMISSION_DENIED:
    case LARDER_INCOMPATIBLE: return kUnavailable;
    case LARDER_OUTCOME_UNKNOWN: return kOutcomeUnknown;
    case LARDER_COMMAND_FAILED: return kScriptFailed;
    default: return kRefused;
  }
}

// How a command ended. The message, if there is one, is for standard error.
struct Outcome {
  Outcome(ExitCode exit_code = kDone, std::string text = "")
      : code(exit_code), message(std::move(text)) {}
  Outcome(const Status& status)
      : code(exit_code_of(status.code())), message(status.failed() ? status.message() : "") {}

  explicit operator bool() const { return code == kDone; }
  void add_line(const std::string& line) { message += (message.empty() ? "" : "\n") + line; }

  ExitCode code;
  std::string message;
};

// For a Redis command, whose error may repeat its arguments. Unlike a script, one that ends in an
// error has changed nothing.
inline Outcome outcome_of_command(const Status& status) {
  const Outcome outcome = status;
  return {outcome.code == kScriptFailed ? kRefused : outcome.code, printable(outcome.message)};
}

}  // namespace larder::cli
