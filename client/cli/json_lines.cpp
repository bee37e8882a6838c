#include "client/cli/json_lines.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/beast/core/detail/base64.hpp>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "client/cli/arguments.hpp"
#include "client/cli/json_fields.hpp"

namespace larder::cli {
namespace {

namespace base64 = boost::beast::detail::base64;
using Json = nlohmann::json;

using FieldName = LineFields::Name;
using Fields = decltype(LineFields::texts);
constexpr const auto& kNames = LineFields::kNames;

std::string format_bytes(FieldName plain, FieldName encoded, std::string_view bytes) {
  if (const auto text = to_json_string(bytes))
    return fmt::format(R"("{}":{})", kNames[plain], *text);
  return fmt::format(R"("{}":"{}")", kNames[encoded], to_base64(bytes));
}

std::string format_member(const std::string& bytes) {
  if (auto text = to_json_string(bytes)) return std::move(*text);
  return fmt::format(R"({{"value_base64":"{}"}})", to_base64(bytes));
}

// JSON has no number for infinity.
std::string format_score(const std::string& score) {
  const std::string text = normal_score(score).value_or(score);
  return text.ends_with("inf") ? fmt::format(R"("{}")", text) : text;
}

// Every line of a collection has "type", which makes the first release's import refuse the line.
std::string format_collection(const Entry& entry) {
  std::string text = fmt::format(R"("type":"{}",)", shm::name_of(entry.type));
  if (entry.sequel == Entry::kDiscard)
    return text + fmt::format(R"("part":{},"discard":true)", entry.part);
  if (!entry.is_whole())
    text += fmt::format(R"("part":{},"more":{},)", entry.part, entry.sequel == Entry::kMore);
  text += R"("members":[)";
  const std::vector<std::string>& strings = entry.strings;
  const size_t width = strings_per_member(entry.type);
  for (size_t i = 0; i + width <= strings.size(); i += width) {
    if (i != 0) text += ',';
    if (width == 1) {
      text += format_member(strings[i]);
    } else {
      const auto format_second = entry.type == Type::kSortedSet ? format_score : format_member;
      text += fmt::format("[{},{}]", format_member(strings[i]), format_second(strings[i + 1]));
    }
  }
  return text + ']';
}

Result<std::string> take_bytes(Fields& fields, FieldName plain, FieldName encoded, size_t limit) {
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
  // In milliseconds this is a date in 1973. Anything less was surely meant as seconds, and would
  // otherwise be skipped as expired.
  constexpr int64_t kEarliest = 100'000'000'000;
  const int64_t deadline = parse_whole(text).value_or(0);
  if (deadline >= kEarliest) return deadline;
  return Error{fmt::format(R"("deadline_ms" must be Unix time in whole milliseconds, not {}; )"
                           "leave it out for a key that never expires",
                           excerpt(text))};
}

Result<int64_t> parse_ttl(FieldName field, std::string_view text, int64_t now_ms) {
  constexpr double kLongest = 0x1p61;
  const char* end = text.data() + text.size();
  double count = 0;
  const bool is_number = std::from_chars(text.data(), end, count).ptr == end;
  const double ms = std::ceil(field == FieldName::kTtl ? count * 1000 : count);
  if (is_number && ms > 0 && ms < kLongest) return now_ms + static_cast<int64_t>(ms);
  return Error{fmt::format(R"("{}" must be a number of {} above zero, not {}; )"
                           "leave it out for a key that never expires",
                           kNames[field], field == FieldName::kTtl ? "seconds" : "milliseconds",
                           excerpt(text))};
}

Result<int64_t> deadline_of(const Fields& fields, int64_t now_ms) {
  std::optional<Result<int64_t>> deadline;
  for (const FieldName field : {FieldName::kDeadlineMs, FieldName::kTtl, FieldName::kTtlMs}) {
    const auto& text = fields[field];
    if (!text) continue;
    if (deadline) return Error{R"(give only one of "deadline_ms", "ttl" and "ttl_ms")"};
    deadline =
        field == FieldName::kDeadlineMs ? parse_deadline(*text) : parse_ttl(field, *text, now_ms);
  }
  return deadline.value_or(LARDER_NO_TTL);
}

Result<> take_part(const Fields& fields, Entry& entry) {
  const bool discards = fields[FieldName::kDiscard] == "true";
  const bool has_more = fields[FieldName::kMore] == "true";
  if (discards && has_more) return Error{R"(give only one of "more" and "discard")"};
  entry.sequel = discards ? Entry::kDiscard : has_more ? Entry::kMore : Entry::kNone;
  const auto& part = fields[FieldName::kPart];
  if (part.has_value() != (discards || fields[FieldName::kMore].has_value()))
    return Error{R"("part" and "more" go together; leave both out for a whole collection)"};
  if (!part) return {};
  entry.part = parse_whole(*part).value_or(0);
  if (entry.part >= 1) return {};
  return Error{fmt::format(R"("part" must be a whole number from 1, not {})", excerpt(*part))};
}

Result<> take_members(LineFields& fields, Entry& entry) {
  const std::string_view type = shm::name_of(entry.type);
  if (fields.texts[FieldName::kValue] || fields.texts[FieldName::kValueBase64])
    return Error{fmt::format(R"(a {} has "members", and no "value")", type)};
  if (Result<> part = take_part(fields.texts, entry); !part || entry.sequel == Entry::kDiscard)
    return part;
  if (!fields.texts[FieldName::kMembers]) return Error{R"("members" is missing or null)"};
  if (fields.members.empty() && entry.part == 1)
    return Error{R"("members" is empty, and a collection cannot be; remove the line)"};
  if (strings_per_member(entry.type) == 2 ? fields.has_singles : fields.has_pairs) {
    return Error{fmt::format(R"(a {}'s "members" are written {})", type,
                             entry.type == Type::kHash        ? R"([["field","value"],...])"
                             : entry.type == Type::kSortedSet ? R"([["member",1.5],...])"
                                                              : R"(["a","b",...])")};
  }
  for (size_t i = 0; std::string & string : fields.members) {
    const size_t limit = size_limit(entry.type, i);
    const size_t member = i / strings_per_member(entry.type) + 1;
    if (string.size() > limit) {
      return Error{fmt::format("member {} has {} bytes, which is over the limit of {}", member,
                               string.size(), limit)};
    }
    if (i++ % 2 == 0 || entry.type != Type::kSortedSet) continue;
    std::optional<std::string> score = normal_score(string);
    if (!score) {
      return Error{fmt::format(R"(the score of member {} must be a number, "inf" or "-inf", )"
                               "not {}; it comes after the member",
                               member, excerpt(string))};
    }
    string = std::move(*score);
  }
  entry.strings = std::move(fields.members);
  return {};
}

Result<> take_contents(LineFields& fields, Entry& entry) {
  const std::string name = fields.texts[FieldName::kType].value_or("string");
  const std::optional<Type> type = type_named(to_lower(name));
  if (!type) {
    return Error{
        fmt::format(R"("type" must be string, hash, set, zset or list, not {})", excerpt(name))};
  }
  entry.type = *type;
  if (entry.type != Type::kString) return take_members(fields, entry);
  for (const FieldName field :
       {FieldName::kMembers, FieldName::kPart, FieldName::kMore, FieldName::kDiscard}) {
    if (fields.texts[field])
      return Error{fmt::format(R"("{}" needs a "type" of hash, set, zset or list)", kNames[field])};
  }
  Result<std::string> value =
      take_bytes(fields.texts, FieldName::kValue, FieldName::kValueBase64, LARDER_MAX_VALUE_SIZE);
  if (!value) return value.error();
  entry.strings.push_back(std::move(*value));
  return {};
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

std::string format_line(const Entry& entry) {
  return fmt::format(
      "{{\"db\":{},{},{},\"deadline_ms\":{}}}\n", entry.database.value_or(0),
      format_bytes(FieldName::kKey, FieldName::kKeyBase64, entry.key),
      entry.type == Type::kString
          ? format_bytes(FieldName::kValue, FieldName::kValueBase64, entry.strings[0])
          : format_collection(entry),
      entry.deadline_ms == LARDER_NO_TTL ? "null" : std::to_string(entry.deadline_ms));
}

Result<std::optional<Entry>> parse_line(std::string_view line, int64_t now_ms) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  if (line.find_first_not_of(" \t\r") == std::string_view::npos) return std::optional<Entry>();
  // The JSON parser would take a NUL for the end of the line.
  if (line.find('\0') != std::string_view::npos) {
    return Error{"it holds a NUL byte; the file must be JSON Lines in UTF-8, not UTF-16 or binary"};
  }
  Result<LineFields> fields = read_fields(line);
  if (!fields && line.find("}\r{") != std::string_view::npos)
    return Error{"it holds several objects; end lines with LF or CRLF, not CR alone"};
  if (!fields) return fields.error();

  std::optional<int> database;
  if (const auto& text = fields->texts[FieldName::kDb]) {
    const int64_t number = parse_whole(*text).value_or(-1);
    if (number < 0 || number >= LARDER_DATABASES) {
      return Error{
          fmt::format(R"("db" must be 0 to {}, not {})", LARDER_DATABASES - 1, excerpt(*text))};
    }
    database = static_cast<int>(number);
  }
  Result<std::string> key =
      take_bytes(fields->texts, FieldName::kKey, FieldName::kKeyBase64, LARDER_MAX_KEY_SIZE);
  if (!key) return key.error();
  Entry entry{database, std::move(*key)};
  if (const Result<> taken = take_contents(*fields, entry); !taken) return taken.error();
  const Result<int64_t> deadline = deadline_of(fields->texts, now_ms);
  if (!deadline) return deadline.error();
  entry.deadline_ms = *deadline;
  return std::optional(std::move(entry));
}

}  // namespace larder::cli
