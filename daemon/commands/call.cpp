#include "daemon/commands/call.hpp"

#include <climits>

namespace larder::commands {

std::optional<int64_t> Call::at_least(int64_t least, size_t index, std::string_view otherwise) {
  const auto value = integer(index, otherwise);
  if (!value || *value >= least) return value;
  error(otherwise);
  return std::nullopt;
}

std::optional<int64_t> Call::negatable_integer(size_t index) {
  const auto value = integer(index);
  if (value != INT64_MIN) return value;
  error(fmt::format("value is out of range, value must between {} and {}", -INT64_MAX, INT64_MAX));
  return std::nullopt;
}

std::optional<int> Call::small_integer(size_t index, std::string_view otherwise) {
  const auto value = otherwise.empty() ? integer(index) : integer(index, otherwise);
  if (!value) return std::nullopt;
  if (*value >= INT_MIN && *value <= INT_MAX) return static_cast<int>(*value);
  error(otherwise.empty() ? "value is out of range, value must between -2147483648 and 2147483647"
                          : otherwise);
  return std::nullopt;
}

std::optional<int> Call::database(size_t index) {
  const auto number = small_integer(index);
  if (!number || (*number >= 0 && *number < shm::kDatabases)) return number;
  error("DB index is out of range");
  return std::nullopt;
}

std::string Call::error_of(const Reply& failure) {
  if (failure.status == Status::kOutOfMemory) {
    // Libraries match Redis's words. If `integer` says that a [[database]] table set the limit,
    // those words alone would point to the wrong setting.
    std::string error = "OOM command not allowed when used memory > 'maxmemory'.";
    return failure.integer == 0 ? error : fmt::format("{} Here {}", error, failure.data);
  }
  if (failure.status == Status::kWrongType) return std::string(kWrongType);
  return fmt::format("ERR {}", failure.data);
}

void Call::continue_with(std::unique_ptr<Job> job) {
  if (job->step(out)) return;
  if (operations.transaction() == nullptr) {
    client.progress().job = std::move(job);
    operations.unfinished();
    return;
  }
  while (job->is_replying() || !commands.time_for_reads.value().spent()) {
    if (job->step(out)) return;
  }
  out.error(kReadsCutShort);
}

}  // namespace larder::commands
