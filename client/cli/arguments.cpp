#include "client/cli/arguments.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace larder::cli {
namespace {

// Leaves room to add the present time, and keeps clear of LARDER_NO_TTL.
constexpr int64_t kMaxMilliseconds = (int64_t{1} << 61) - 1;

}  // namespace

std::string excerpt(std::string_view word) {
  constexpr size_t kShown = 64;
  return quote(word.substr(0, kShown)) + (word.size() > kShown ? "..." : "");
}

Arguments::Arguments(std::span<const std::string_view> words, std::optional<std::string_view> input)
    : words_(words.begin(), words.end()), ends_with_input_(input.has_value()) {
  if (input) words_.push_back(*input);
}

std::string_view Arguments::word(std::string_view what) {
  if (more()) return words_[next_++];
  fail(fmt::format("the {} is missing", what));
  return "";
}

std::string_view Arguments::value() {
  if (!more() || !std::exchange(ends_with_input_, false)) return word("value");
  const std::string_view input = words_.back();
  words_.pop_back();
  return input;
}

std::vector<std::string_view> Arguments::keys() {
  std::vector<std::string_view> taken = {word("key")};
  while (more()) taken.push_back(word("key"));
  return taken;
}

std::string Arguments::text(std::string_view what) {
  std::string taken(word(what));
  if (taken.find('\0') != std::string::npos) fail(fmt::format("the {} holds a NUL byte", what));
  return taken;
}

std::string Arguments::file() {
  std::string path = text("file");
  if (path.empty()) fail("the file's name is empty");
  if (path.size() > 1 && path.starts_with('-')) {
    fail("options come before the command; for a file of that name, start with ./");
  }
  return path;
}

int64_t Arguments::integer(std::string_view what) {
  const std::string_view digits = word(what);
  const std::optional<int64_t> number = parse_integer(digits);
  if (!number) fail(fmt::format("the {} must be a 64-bit integer, not {}", what, excerpt(digits)));
  return number.value_or(0);
}

int64_t Arguments::integer(std::string_view what, int64_t low, int64_t high) {
  const int64_t number = integer(what);
  if (number < low || number > high)
    fail(fmt::format("the {} must be {} to {}, not {}", what, low, high, number));
  return number;
}

std::chrono::milliseconds Arguments::time(Unit unit) {
  const auto scale = static_cast<int64_t>(unit);
  const int64_t limit = kMaxMilliseconds / scale;
  const int64_t count = integer("time");
  if (count >= -limit && count <= limit) return std::chrono::milliseconds(count * scale);
  fail(fmt::format("the time {} is out of range; the most is {}", count, limit));
  return {};
}

std::chrono::milliseconds Arguments::positive_time(Unit unit) {
  const std::chrono::milliseconds taken = time(unit);
  if (taken.count() <= 0) fail("the time must be above zero");
  return taken;
}

bool Arguments::accept(std::string_view keyword) {
  if (!more() || words_[next_].size() != keyword.size() || to_lower(words_[next_]) != keyword) {
    return false;
  }
  ++next_;
  return true;
}

bool Arguments::accept_option(std::string_view name) {
  return accept(name) || accept(fmt::format("--{}", name));
}

std::optional<std::string_view> Arguments::accept_valued_option(std::string_view name,
                                                                std::string_view what) {
  const std::string option = fmt::format("--{}", name);
  if (accept(option)) return word(what);
  if (!more() || !words_[next_].starts_with(option + '=')) return std::nullopt;
  return word(what).substr(option.size() + 1);
}

std::optional<Expiry> Arguments::accept_expiry() {
  if (accept("ex")) return positive_time(Unit::kSeconds);
  if (accept("px")) return positive_time(Unit::kMilliseconds);
  if (accept("exat")) return Deadline(positive_time(Unit::kSeconds));
  if (accept("pxat")) return Deadline(positive_time(Unit::kMilliseconds));
  return std::nullopt;
}

void Arguments::fail(std::string message) {
  if (!mistake_) mistake_ = Error{std::move(message)};
}

void Arguments::expect_end() {
  if (!more()) return;
  const bool is_input = ends_with_input_ && next_ + 1 == words_.size();
  fail(is_input ? "no argument is left for -x to supply" : "unexpected " + excerpt(words_[next_]));
}

Result<> Arguments::finish() {
  expect_end();
  if (mistake_) return *mistake_;
  return {};
}

}  // namespace larder::cli
