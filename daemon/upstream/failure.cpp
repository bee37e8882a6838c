#include "daemon/upstream/failure.hpp"

#include <fmt/format.h>

namespace larder::upstream {
namespace {

using commands::Status;

// Errors that say "not now".
constexpr auto kPassingErrors =
    std::to_array<std::string_view>({"BUSY", "CLUSTERDOWN", "LOADING", "MASTERDOWN", "MISCONF",
                                     "NOREPLICAS", "READONLY", "TRYAGAIN"});

Status status_of(std::string_view error) {
  const std::string_view code = error.substr(0, error.find(' '));
  const auto says = [&](std::string_view part) {
    return error.find(part) != std::string_view::npos;
  };
  if (std::ranges::count(kPassingErrors, code) != 0) return Status::kUnavailable;
  if (code == "OOM") return Status::kOutOfMemory;
  if (code == "WRONGTYPE") return Status::kWrongType;
  if (code == "NOPERM" || says("script can't ") || says("ACL failure"))
    return Status::kPermissionDenied;
  if (says("not an integer") || says("would overflow")) return Status::kNotInteger;
  return Status::kInvalidArgument;
}

}  // namespace

Failure failure_of(const Outcome& outcome, bool writes) {
  if (outcome.is_too_large()) {
    return {writes ? Status::kOutcomeUnknown : Status::kTooLarge, outcome.error};
  }
  if (outcome.kind == Outcome::kRefused) {
    return {status_of(outcome.error),
            "the upstream refuses: " + describe_error({Value::kError, 0, outcome.error})};
  }
  const std::string_view cause = outcome.error.empty() ? "connecting" : outcome.error.c_str();
  if (writes && outcome.kind == Outcome::kLost) {
    return {Status::kOutcomeUnknown,
            fmt::format("the upstream did not confirm the write ({}); read the key to learn "
                        "whether it took effect",
                        cause)};
  }
  return {Status::kUnavailable,
          fmt::format("the upstream is unavailable ({}); check that server, and try again", cause)};
}

Value reply_of(Outcome outcome, bool writes) {
  if (outcome.kind == Outcome::kAnswered) return std::move(outcome.replies[0]);
  if (outcome.kind == Outcome::kRefused) return {Value::kError, 0, std::move(outcome.error)};
  const Failure failure = failure_of(outcome, writes);
  return commands::error_reply(failure.status, "ERR " + failure.message);
}

}  // namespace larder::upstream
