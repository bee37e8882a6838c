// The commands that work on part of a value, or make a new one from the old. Items never change in
// place, so each write here builds a whole value.
#include <cmath>
#include <cstdio>

#include "daemon/commands/commands.hpp"

namespace larder::commands {
namespace {

using store::Cause;
using store::Slot;

constexpr size_t kMaxFloatSize = 5 << 10;

// With Redis's precision and tolerance.
std::optional<long double> parse_float(std::string_view text) {
  if (text.empty() || text.size() >= kMaxFloatSize ||
      std::isspace(static_cast<unsigned char>(text[0])) != 0) {
    return std::nullopt;
  }
  const std::string terminated(text);
  char* end = nullptr;
  errno = 0;
  const long double value = std::strtold(terminated.c_str(), &end);
  const bool out_of_range = errno == ERANGE && (std::isinf(value) || value == 0);
  if (end != terminated.c_str() + text.size() || out_of_range || std::isnan(value))
    return std::nullopt;
  return value;
}

std::string format_float(long double value) {
  std::string text(kMaxFloatSize, '\0');
  text.resize(std::snprintf(text.data(), text.size(), "%.17Lf", value));
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text == "-0" ? "0" : text;
}

}  // namespace

Reply Commands::get_range(const store::Key& key, int64_t first, int64_t last) {
  const Slot slot = find_for_read(key);
  if (!slot) return {.status = Status::kMiss};
  keyspace_.touch(slot);
  const shm::ItemView item = keyspace_.view(slot);
  const auto size = static_cast<int64_t>(item.value_size());
  const auto place = [&](int64_t index) {
    return std::max<int64_t>(index < 0 ? size + index : index, 0);
  };
  const int64_t begin = place(first);
  const int64_t end = std::min(place(last), size - 1) + 1;
  if (begin >= end || (first < 0 && first > last)) return {.integer = size};
  return {.integer = size, .data = item.bytes(item.key_size() + begin, end - begin, data_)};
}

Reply Commands::splice(const store::Key& key, std::optional<uint64_t> offset,
                       std::string_view bytes) {
  const Slot slot = keyspace_.find(key);
  const size_t old_size = slot ? keyspace_.view(slot).value_size() : 0;
  if (offset && bytes.empty()) return {.integer = static_cast<int64_t>(old_size)};
  const uint64_t start = offset.value_or(old_size);
  if (start + bytes.size() > shm::kMaxValueSize) {
    return failure(Status::kTooLarge, "string exceeds maximum allowed size (proto-max-bulk-len)");
  }
  slot ? copy_value(slot) : data_.clear();
  data_.resize(std::max(old_size, start + bytes.size()));
  bytes.copy(data_.data() + start, bytes.size());
  return rewrite(key, slot, offset ? Cause::kSetRange : Cause::kAppend);
}

Reply Commands::increment_float(const store::Key& key, std::string_view amount) {
  const Slot slot = keyspace_.find(key);
  const auto value = slot ? parse_float(keyspace_.view(slot).value(scratch_)) : 0;
  const auto step = parse_float(amount);
  if (!value || !step) return failure(Status::kNotInteger, "value is not a valid float");
  const long double sum = *value + *step;
  if (!std::isfinite(sum)) {
    return failure(Status::kNotInteger, "increment would produce NaN or Infinity");
  }
  data_ = format_float(sum);
  return rewrite(key, slot, Cause::kIncrementFloat);
}

Reply Commands::rewrite(const store::Key& key, Slot slot, Cause cause) {
  store::Change change =
      put(key, data_, slot ? keyspace_.view(slot).deadline() : shm::kNoDeadline, cause);
  const Reply committed = commit({&change, 1});
  if (committed.status != Status::kOk) return committed;
  return {.integer = static_cast<int64_t>(data_.size()), .data = data_};
}

}  // namespace larder::commands
