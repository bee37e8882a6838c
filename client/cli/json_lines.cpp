#include "client/cli/json_lines.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <boost/beast/core/detail/base64.hpp>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "client/cli/arguments.hpp"

namespace larder::cli {
namespace {

namespace base64 = boost::beast::detail::base64;
using Json = nlohmann::json;

enum Field { kDb, kKey, kKeyBase64, kValue, kValueBase64, kDeadlineMs, kTtl, kTtlMs, kFieldCount };

constexpr std::array<std::string_view, kFieldCount> kNames = {
    "db", "key", "key_base64", "value", "value_base64", "deadline_ms", "ttl", "ttl_ms"};

// A number is kept as it was spelled, and null as if the field were absent.
using Fields = std::array<std::optional<std::string>, kFieldCount>;

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes(base64::decoded_size(text.size() + 3), '\0');  // padding may be left out
  const auto [written, read] = base64::decode(bytes.data(), text.data(), text.size());
  if (read % 4 == 1 || text.find_first_not_of('=', read) != std::string_view::npos)
    return std::nullopt;
  bytes.resize(written);
  return bytes;
}

std::string format_bytes(Field plain, Field encoded, std::string_view bytes) {
  if (const auto text = to_json_string(bytes))
    return fmt::format(R"("{}":{})", kNames[plain], *text);
  return fmt::format(R"("{}":"{}")", kNames[encoded], to_base64(bytes));
}

// Takes one flat object from the parser's events. A parsed tree would turn 1.50 into 1.5, and hide
// a field that is given twice.
class FieldReader final : public Json::json_sax_t {
 public:
  Result<Fields> read(std::string_view line) && {
    if (!Json::sax_parse(line, this)) return std::move(fault_);
    return std::move(fields_);
  }

  bool start_object(size_t) override { return !std::exchange(in_object_, true) || wrong_type(); }
  bool key(std::string& name) override {
    field_ = std::ranges::find(kNames, to_lower(name)) - kNames.begin();
    if (field_ == kFieldCount) {
      return fail(
          fmt::format("unknown field {}; the fields are db, key, value, key_base64, "
                      "value_base64, deadline_ms, ttl and ttl_ms",
                      excerpt(name)));
    }
    return !std::exchange(seen_[field_], true) || fail(excerpt(name) + " is given twice");
  }
  bool end_object() override { return true; }

  bool null() override { return take(std::nullopt); }
  bool string(std::string& text) override { return take(std::move(text)); }
  bool number_integer(int64_t number) override { return take(std::to_string(number)); }
  bool number_unsigned(uint64_t number) override { return take(std::to_string(number)); }
  bool number_float(double, const std::string& spelling) override { return take(spelling); }

  bool boolean(bool) override { return wrong_type(); }
  bool binary(Json::binary_t&) override { return wrong_type(); }
  bool start_array(size_t) override { return wrong_type(); }
  bool end_array() override { return wrong_type(); }

  bool parse_error(size_t column, const std::string&, const Json::exception& error) override {
    // Only the cause: the library's text also has a position, and the input unescaped.
    std::string_view cause = error.what();
    cause = cause.substr(0, std::min(cause.find("; last read"), cause.find(" parsing '")));
    if (const size_t dash = cause.find(" - "); dash != std::string_view::npos)
      cause.remove_prefix(dash + 3);
    return fail(fmt::format(
        "bad JSON at column {} ({}); each line must be one whole object, in UTF-8", column, cause));
  }

 private:
  bool take(std::optional<std::string> text) {
    if (!in_object_) return wrong_type();
    fields_[field_] = std::move(text);
    return true;
  }
  bool wrong_type() {
    if (!in_object_)
      return fail(R"(each line must be one object, such as {"key":"a","value":"b"})");
    return fail(fmt::format(R"("{}" must be a string or a number)", kNames[field_]));
  }
  bool fail(std::string message) {
    fault_ = {std::move(message)};
    return false;
  }

  Fields fields_;
  std::array<bool, kFieldCount> seen_{};
  size_t field_ = 0;
  bool in_object_ = false;
  Error fault_;
};

Result<std::string> take_bytes(Fields& fields, Field plain, Field encoded, size_t limit) {
  std::optional<std::string> bytes = std::move(fields[plain]);
  if (const auto& text = fields[encoded]) {
    if (bytes)
      return Error{
          fmt::format(R"(give only one of "{}" and "{}")", kNames[plain], kNames[encoded])};
    bytes = from_base64(*text);
    if (!bytes) return Error{fmt::format(R"("{}" is not base64)", kNames[encoded])};
  }
  if (!bytes) return Error{fmt::format(R"("{}" is missing or null)", kNames[plain])};
  if (bytes->size() > limit) {
    return Error{fmt::format("a {} of {} bytes is over the limit of {}", kNames[plain],
                             bytes->size(), limit)};
  }
  return std::move(*bytes);
}

// Also takes 5.0, which is how a data frame writes an integer in a column that has nulls.
std::optional<int64_t> parse_whole(std::string_view text) {
  if (text.ends_with(".0")) text.remove_suffix(2);
  return parse_integer(text);
}

Result<int64_t> parse_deadline(std::string_view text) {
  // As milliseconds this is 1973, so anything less was meant as seconds and would pass for expired.
  constexpr int64_t kEarliest = 100'000'000'000;
  const int64_t deadline = parse_whole(text).value_or(0);
  if (deadline >= kEarliest) return deadline;
  return Error{fmt::format(R"("deadline_ms" must be Unix time in whole milliseconds, not {}; )"
                           "leave it out for a key that never expires",
                           excerpt(text))};
}

Result<int64_t> parse_ttl(Field field, std::string_view text, int64_t now_ms) {
  constexpr double kLongest = 0x1p61;
  const char* end = text.data() + text.size();
  double count = 0;
  const bool is_number = std::from_chars(text.data(), end, count).ptr == end;
  const double ms = std::ceil(field == kTtl ? count * 1000 : count);
  if (is_number && ms > 0 && ms < kLongest) return now_ms + static_cast<int64_t>(ms);
  return Error{fmt::format(R"("{}" must be a number of {} above zero, not {}; )"
                           "leave it out for a key that never expires",
                           kNames[field], field == kTtl ? "seconds" : "milliseconds",
                           excerpt(text))};
}

Result<int64_t> deadline_of(const Fields& fields, int64_t now_ms) {
  std::optional<Result<int64_t>> deadline;
  for (const Field field : {kDeadlineMs, kTtl, kTtlMs}) {
    const auto& text = fields[field];
    if (!text) continue;
    if (deadline) return Error{R"(give only one of "deadline_ms", "ttl" and "ttl_ms")"};
    deadline = field == kDeadlineMs ? parse_deadline(*text) : parse_ttl(field, *text, now_ms);
  }
  return deadline.value_or(LARDER_NO_TTL);
}

}  // namespace

std::string to_base64(std::string_view bytes) {
  std::string text(base64::encoded_size(bytes.size()), '\0');
  base64::encode(text.data(), bytes.data(), bytes.size());
  return text;
}

std::optional<std::string> to_json_string(std::string_view bytes) {
  if (bytes.find('\0') != std::string_view::npos) return std::nullopt;
  try {
    return Json(bytes).dump();
  } catch (const Json::type_error&) {
    return std::nullopt;
  }
}

std::string format_line(int database, std::string_view key, std::string_view value,
                        int64_t deadline_ms) {
  return fmt::format("{{\"db\":{},{},{},\"deadline_ms\":{}}}\n", database,
                     format_bytes(kKey, kKeyBase64, key), format_bytes(kValue, kValueBase64, value),
                     deadline_ms == LARDER_NO_TTL ? "null" : std::to_string(deadline_ms));
}

Result<std::optional<Entry>> parse_line(std::string_view line, int64_t now_ms) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  if (line.find_first_not_of(" \t\r") == std::string_view::npos) return std::optional<Entry>();
  // The parser would take it for the end of the line.
  if (line.find('\0') != std::string_view::npos) {
    return Error{"it holds a NUL byte; the file must be JSON Lines in UTF-8, not UTF-16 or binary"};
  }
  Result<Fields> fields = FieldReader().read(line);
  if (!fields && line.find("}\r{") != std::string_view::npos)
    return Error{"it holds several objects; end lines with LF or CRLF, not CR alone"};
  if (!fields) return fields.error();

  std::optional<int> database;
  if (const auto& text = (*fields)[kDb]) {
    const int64_t number = parse_whole(*text).value_or(-1);
    if (number < 0 || number >= LARDER_DATABASES) {
      return Error{
          fmt::format(R"("db" must be 0 to {}, not {})", LARDER_DATABASES - 1, excerpt(*text))};
    }
    database = static_cast<int>(number);
  }
  Result<std::string> key = take_bytes(*fields, kKey, kKeyBase64, LARDER_MAX_KEY_SIZE);
  if (!key) return key.error();
  Result<std::string> value = take_bytes(*fields, kValue, kValueBase64, LARDER_MAX_VALUE_SIZE);
  if (!value) return value.error();
  const Result<int64_t> deadline = deadline_of(*fields, now_ms);
  if (!deadline) return deadline.error();
  return std::optional(Entry{database, std::move(*key), std::move(*value), *deadline});
}

}  // namespace larder::cli
