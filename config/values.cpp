#include "config/values.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>
#include <optional>
#include <vector>

#include "base/text.hpp"
#include "config/settings.hpp"

namespace larder::config {
namespace {

constexpr size_t kMaxComparedLength = 64;
constexpr size_t kMaxEchoedLength = 200;
constexpr size_t kMaxFractionDigits = 18;

template <class T>
std::optional<T> from_digits(std::string_view text, int base = 10) {
  T value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

// Two neighbours that have changed places count as one edit.
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::vector<size_t>> edits(from.size() + 1, std::vector<size_t>(to.size() + 1));
  std::iota(edits[0].begin(), edits[0].end(), size_t{0});
  for (size_t i = 1; i <= from.size(); ++i) {
    edits[i][0] = i;
    for (size_t j = 1; j <= to.size(); ++j) {
      const size_t replaced = edits[i - 1][j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1);
      edits[i][j] = std::min({replaced, edits[i - 1][j] + 1, edits[i][j - 1] + 1});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        edits[i][j] = std::min(edits[i][j], edits[i - 2][j - 2] + 1);
      }
    }
  }
  return edits.back().back();
}

std::optional<uint64_t> unit_bytes(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t power = std::string_view("kmgt").find(unit[0]);
  const std::string_view tail = unit.substr(1);
  if (power == std::string_view::npos || !(tail.empty() || tail == "b" || tail == "ib")) {
    return std::nullopt;
  }
  uint64_t bytes = 1;
  for (size_t i = 0; i <= power; ++i) bytes *= tail.empty() ? 1000 : 1024;
  return bytes;
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::string canonical(std::string_view name) {
  std::string out = to_lower(trim(name));
  std::replace(out.begin(), out.end(), '_', '-');
  return out;
}

std::string echo(std::string_view text) {
  return quote(text.substr(0, kMaxEchoedLength)) + (text.size() > kMaxEchoedLength ? "..." : "");
}

std::optional<std::string_view> nearest(std::string_view name,
                                        std::span<const std::string_view> choices) {
  const std::string typed = canonical(name.substr(0, kMaxComparedLength));
  const auto edits = [&](std::string_view choice) { return edit_distance(typed, choice); };
  const std::string_view closest = *std::ranges::min_element(choices, {}, edits);
  // Two edits turn a short word into another one: "host" into "port".
  if (edits(closest) <= (typed.size() < 8 ? 1U : 2U)) return closest;

  // A fragment ("policy") is many edits away from the name that it stands for.
  std::optional<std::string_view> shortest;
  for (const std::string_view choice : choices) {
    if (typed.size() < 3 || !(choice.starts_with(typed) || choice.ends_with(typed))) continue;
    if (!shortest || choice.size() < shortest->size()) shortest = choice;
  }
  return shortest;
}

Result<size_t> parse_choice(std::string_view text, std::span<const std::string_view> choices) {
  const auto found = std::find(choices.begin(), choices.end(), canonical(text));
  if (found != choices.end()) return static_cast<size_t>(found - choices.begin());
  const auto near = nearest(text, choices);
  return Error{fmt::format("is not one of {}{}", fmt::join(choices, ", "),
                           near ? fmt::format("; the nearest is {}", *near) : "")};
}

Result<bool> parse_boolean(std::string_view text) {
  const std::string word = canonical(text);
  if (word == "yes" || word == "true" || word == "on" || word == "1") return true;
  if (word == "no" || word == "false" || word == "off" || word == "0") return false;
  return Error{"is neither true nor false"};
}

Result<int64_t> parse_whole(std::string_view text, int64_t least, int64_t most) {
  text = trim(text);
  const int base = text.starts_with("0x")   ? 16
                   : text.starts_with("0o") ? 8
                   : text.starts_with("0b") ? 2
                                            : 10;
  const auto value = from_digits<int64_t>(text.substr(base == 10 ? 0 : 2), base);
  if (value && *value >= least && *value <= most) return *value;
  return Error{fmt::format("is not a whole number from {} to {}", least, most)};
}

Result<uint64_t> parse_size(std::string_view text) {
  if (const auto bytes = parse_whole(text, 0, INT64_MAX)) return static_cast<uint64_t>(*bytes);

  text = trim(text);
  const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
  const auto unit = unit_bytes(to_lower(trim(text.substr(number.size()))));
  const size_t point = std::min(number.find('.'), number.size());
  const std::string_view fraction = number.substr(std::min(point + 1, number.size()));
  if (!unit || number.empty() || number == "." || fraction.find('.') != std::string_view::npos) {
    return Error{"is not a size; write a number and a unit, such as 512mb or 1.5gb"};
  }
  if (*unit == 1 && point != number.size()) {
    return Error{"has a fraction but no unit; add one, such as mb or gb"};
  }

  // In integers, because a double would make 4.1g one byte short of 4100m.
  __uint128_t numerator = 0;
  uint64_t denominator = 1;
  for (const char digit : fraction.substr(0, kMaxFractionDigits)) {
    numerator = numerator * 10 + static_cast<unsigned>(digit - '0');
    denominator *= 10;
  }
  const __uint128_t whole =
      point == 0 ? 0 : from_digits<uint64_t>(number.substr(0, point)).value_or(UINT64_MAX);
  __uint128_t bytes = whole * *unit + numerator * *unit / denominator;
  if (bytes == 0 && numerator != 0) bytes = 1;  // zero often means "no limit"
  return static_cast<uint64_t>(std::min<__uint128_t>(bytes, UINT64_MAX));
}

Result<std::chrono::milliseconds> parse_duration(std::string_view text,
                                                 std::chrono::milliseconds least) {
  static const std::pair<double, std::vector<std::string_view>> kUnits[] = {
      {1, {"ms", "msec", "millisecond", "milliseconds"}},
      {1e3, {"", "s", "sec", "secs", "second", "seconds"}},
      {60e3, {"m", "min", "mins", "minute", "minutes"}},
      {3600e3, {"h", "hr", "hour", "hours"}},
      {86400e3, {"d", "day", "days"}}};
  constexpr double kYear = 366 * 86400e3;
  text = trim(text);
  double number = -1;
  const char* end = std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed).ptr;
  const std::string unit = to_lower(trim({end, text.end()}));
  for (const auto& [milliseconds, names] : kUnits) {
    if (std::find(names.begin(), names.end(), unit) == names.end() || !(number >= 0)) continue;
    // Zero often means "never", so nothing else may round to it.
    const double total = std::max(std::round(number * milliseconds), number > 0 ? 1.0 : 0.0);
    if (total <= kYear && total >= static_cast<double>(least.count())) {
      return std::chrono::milliseconds(static_cast<int64_t>(total));
    }
    return Error{fmt::format("is not from {}ms to a year", least.count())};
  }
  return Error{"is not a duration; write a number and a unit, such as 500ms, 30s or 5m"};
}

Result<uint32_t> parse_mode(std::string_view text) {
  text = trim(text);
  if (text.starts_with("0o")) text.remove_prefix(2);
  const auto mode = from_digits<uint32_t>(text, 8);
  if (!mode || *mode > 0777) return Error{"is not a file mode; write octal digits, such as 660"};
  // This also catches a mode written in decimal, such as 432 for 0660.
  if ((*mode & 0600) != 0600) return Error{"shuts out the owner; use a mode such as 600 or 660"};
  return *mode;
}

Result<std::string> parse_event_classes(std::string_view text) {
  const std::string letters = fmt::format("{}nKEm", kEventsInA);
  text = trim(text);
  if (text.find_first_not_of(letters + 'A') != std::string_view::npos) {
    return Error{
        "is not a set of event classes; use the letters Ag$lshzxeKEtmdn, whose case matters"};
  }
  const auto has = [&](char letter) { return text.find(letter) != std::string_view::npos; };
  const bool all = has('A') || std::ranges::all_of(kEventsInA, has);
  std::string chosen = all ? "A" : "";
  std::ranges::copy_if(letters.substr(all ? kEventsInA.size() : 0), std::back_inserter(chosen),
                       has);
  return chosen;
}

}  // namespace larder::config
