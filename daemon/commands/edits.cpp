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
  touch(slot);
  const shm::ItemView item = keyspace_.view(slot);
  const auto size = static_cast<int64_t>(item.value_size());
  const auto place = [&](int64_t index) {
    return std::max<int64_t>(index < 0 ? size + index : index, 0);
  };
  const int64_t begin = place(first);
  const int64_t end = std::min(place(last), size - 1) + 1;
  if (begin >= end || (first < 0 && first > last)) return {.integer = size};
  const auto range = copy_value(key, item, begin, end - begin);
  return range ? Reply{.integer = size, .data = *range} : unfinished();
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
  const size_t stop = start + bytes.size();
  // The old value, zeros if that ends early, the new bytes, and the rest of the old value.
  const auto value = build_value(key, std::max(old_size, stop), [&](std::string& out, size_t end) {
    const auto missing_before = [&](size_t place) {
      return std::max(std::min(place, end), out.size()) - out.size();
    };
    const auto keep_old_before = [&](size_t place) {
      if (const size_t size = missing_before(std::min(place, old_size))) {
        append_value(out, keyspace_.view(slot), out.size(), size);
      }
    };
    keep_old_before(start);
    out.append(missing_before(start), '\0');
    if (const size_t size = missing_before(stop)) out += bytes.substr(out.size() - start, size);
    keep_old_before(old_size);
  });
  if (!value) return unfinished();
  return rewrite(key, slot, *value, offset ? Cause::kSetRange : Cause::kAppend);
}

Reply Commands::increment_float(const store::Key& key, std::string_view amount) {
  const Slot slot = keyspace_.find(key);
  std::optional<long double> value = 0;
  if (slot) {
    const shm::ItemView item = keyspace_.view(slot);
    value = item.value_size() < kMaxFloatSize ? parse_float(item.value(scratch_)) : std::nullopt;
  }
  const auto step = parse_float(amount);
  if (!value || !step) return failure(Status::kNotInteger, "value is not a valid float");
  const long double sum = *value + *step;
  if (!std::isfinite(sum)) {
    return failure(Status::kNotInteger, "increment would produce NaN or Infinity");
  }
  data_ = format_float(sum);
  return rewrite(key, slot, data_, Cause::kIncrementFloat);
}

Reply Commands::rewrite(const store::Key& key, Slot slot, std::string_view value, Cause cause) {
  store::Change change =
      put(key, value, slot ? keyspace_.view(slot).deadline() : shm::kNoDeadline, cause);
  const Reply committed = commit({&change, 1});
  if (committed.status != Status::kOk) return committed;
  return {.integer = std::ssize(value), .data = value};
}

}  // namespace larder::commands
