// The operations that work on part of a value, or make a new one from the old. Items never change
// in place, so each write here builds a whole value.
#include <cmath>

#include "daemon/commands/numbers.hpp"
#include "daemon/commands/operations.hpp"

namespace larder::commands {

using store::Cause;

Reply Operations::get_range(const store::Key& key, int64_t first, int64_t last) {
  const Entry entry = access(key);
  if (!entry) return {.status = Status::kMiss};
  if (entry.is_collection()) return wrong_type();
  const auto size = static_cast<int64_t>(entry.size());
  const auto place = [&](int64_t index) {
    return std::max<int64_t>(index < 0 ? size + index : index, 0);
  };
  const int64_t begin = place(first);
  const int64_t end = std::min(place(last), size - 1) + 1;
  if (begin >= end || (first < 0 && first > last)) return {.integer = size};
  const auto range = copy_value(key, entry, begin, end - begin);
  return range ? Reply{.integer = size, .data = *range} : unfinished();
}

Reply Operations::splice(const store::Key& key, std::optional<uint64_t> offset,
                         std::string_view bytes) {
  const Entry entry = find(key);
  if (entry.is_collection()) return wrong_type();
  const size_t old_size = entry ? entry.size() : 0;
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
        entry.append_to(out, out.size(), size);
      }
    };
    keep_old_before(start);
    out.append(missing_before(start), '\0');
    if (const size_t size = missing_before(stop)) out += bytes.substr(out.size() - start, size);
    keep_old_before(old_size);
  });
  if (!value) return unfinished();
  return rewrite(key, entry, *value, offset ? Cause::kSetRange : Cause::kAppend);
}

Reply Operations::increment_float(const store::Key& key, std::string_view amount) {
  const Entry entry = find(key);
  if (entry.is_collection()) return wrong_type();
  std::optional<long double> value = 0;
  if (entry) {
    value = entry.size() < kMaxFloatSize ? parse_float(entry.value(scratch_)) : std::nullopt;
  }
  const auto step = parse_float(amount);
  if (!value || !step) return failure(Status::kNotInteger, kNotFloat);
  const long double sum = *value + *step;
  if (!std::isfinite(sum)) return failure(Status::kNotInteger, kNotFinite);
  data_ = format_float(sum);
  return rewrite(key, entry, data_, Cause::kIncrementFloat);
}

Reply Operations::rewrite(const store::Key& key, const Entry& old, std::string_view value,
                          Cause cause) {
  store::Change change = put(key, value, old.deadline(), cause);
  const Reply committed = commit({&change, 1});
  if (committed.status != Status::kOk) return committed;
  return {.integer = std::ssize(value), .data = value};
}

}  // namespace larder::commands
