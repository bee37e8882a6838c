#include "client/cli/json_fields.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/beast/core/detail/base64.hpp>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "client/cli/arguments.hpp"

namespace larder::cli {
namespace {

// Bounds the memory that one line takes. Export writes a thousand.
constexpr size_t kMaxLineMembers = size_t{1} << 22;

// Takes the fields from the parser's events. A parsed tree would turn 1.50 into 1.5, and hide a
// field that is given twice.
class FieldReader final : public nlohmann::json::json_sax_t {
 public:
  Result<LineFields> read(std::string_view line) && {
    if (!nlohmann::json::sax_parse(line, this)) return std::move(fault_);
    return std::move(fields_);
  }

  bool start_object(size_t) override {
    if (place() == kOutside) return enter(kLine);
    if (place() == kLine) return start_members(kMemberObject);
    return place() != kEncoded ? enter(kEncoded) : wrong_type();
  }
  bool key(std::string& name) override {
    if (place() == kMemberObject) return take(std::move(name));
    if (place() == kEncoded) return to_lower(name) == "value_base64" || wrong_type();
    field_ = std::ranges::find(LineFields::kNames, to_lower(name)) - LineFields::kNames.begin();
    if (field_ == LineFields::kCount) {
      return fail(
          fmt::format("unknown field {}; the fields are db, key, value, key_base64, value_base64, "
                      "deadline_ms, ttl, ttl_ms, type, members, part, more and discard",
                      excerpt(name)));
    }
    return !std::exchange(seen_[field_], true) || fail(excerpt(name) + " is given twice");
  }
  bool end_object() override { return place() == kEncoded ? leave_with(1) : leave(); }

  bool start_array(size_t) override {
    if (place() == kLine) return start_members(kMemberArray);
    return place() == kMemberArray ? enter(kPair) : wrong_type();
  }
  bool end_array() override { return place() == kPair ? leave_with(2) : leave(); }

  bool null() override { return place() == kLine || wrong_type(); }
  bool string(std::string& text) override { return take(std::move(text)); }
  bool number_integer(int64_t number) override { return take(std::to_string(number)); }
  bool number_unsigned(uint64_t number) override { return take(std::to_string(number)); }
  bool number_float(double, const std::string& spelling) override { return take(spelling); }
  bool boolean(bool value) override {
    if (place() != kLine || !is_flag()) return wrong_type();
    fields_.texts[field_] = value ? "true" : "false";
    return true;
  }
  bool binary(nlohmann::json::binary_t&) override { return wrong_type(); }

  bool parse_error(size_t column, const std::string&,
                   const nlohmann::json::exception& error) override {
    // Only the cause: the library's text also has a position, and the input unescaped.
    std::string_view cause = error.what();
    cause = cause.substr(0, std::min(cause.find("; last read"), cause.find(" parsing '")));
    if (const size_t dash = cause.find(" - "); dash != std::string_view::npos)
      cause.remove_prefix(dash + 3);
    return fail(fmt::format(
        "bad JSON at column {} ({}); each line must be one whole object, in UTF-8", column, cause));
  }

 private:
  // What the parser is inside. kEncoded is {"value_base64": ...}, which stands for one string.
  enum Place { kOutside, kLine, kMemberArray, kMemberObject, kPair, kEncoded };
  struct Level {
    Place place;
    size_t strings_before;
  };

  Place place() const { return levels_.empty() ? kOutside : levels_.back().place; }
  bool is_flag() const { return field_ == LineFields::kMore || field_ == LineFields::kDiscard; }

  bool enter(Place inner) {
    if (inner == kEncoded && place() == kMemberArray) fields_.has_singles = true;
    if (inner == kPair || inner == kMemberObject) fields_.has_pairs = true;
    levels_.push_back({inner, fields_.members.size()});
    return true;
  }
  bool leave() {
    levels_.pop_back();
    return true;
  }
  bool leave_with(size_t strings) {
    return fields_.members.size() == levels_.back().strings_before + strings ? leave()
                                                                             : wrong_type();
  }
  bool start_members(Place inner) {
    if (field_ != LineFields::kMembers) return wrong_type();
    fields_.texts[field_] = "";
    return enter(inner);
  }

  bool take(std::string text) {
    if (place() == kOutside) return wrong_type();
    if (place() == kLine) {
      if (field_ == LineFields::kMembers || is_flag()) return wrong_type();
      fields_.texts[field_] = std::move(text);
      return true;
    }
    if (fields_.members.size() >= kMaxLineMembers * (fields_.has_pairs ? 2 : 1)) {
      return fail(fmt::format(R"(it has over {} members; divide them with "part" and "more")",
                              kMaxLineMembers));
    }
    if (place() == kMemberArray) fields_.has_singles = true;
    std::optional<std::string> bytes = place() == kEncoded ? from_base64(text) : std::move(text);
    if (!bytes) return fail(R"(a member's "value_base64" is not base64)");
    fields_.members.push_back(std::move(*bytes));
    return true;
  }

  bool wrong_type() {
    if (place() == kOutside)
      return fail(R"(each line must be one object, such as {"key":"a","value":"b"})");
    std::string_view form = is_flag() ? "true or false" : "a string or a number";
    if (field_ == LineFields::kValue)
      form = R"(a string or a number; a collection has "type" and "members" instead)";
    if (field_ == LineFields::kMembers) {
      form = R"(an array of strings or numbers, or of pairs of them; )"
             R"(other bytes are written {"value_base64":"..."})";
    }
    return fail(fmt::format(R"("{}" must be {})", LineFields::kNames[field_], form));
  }
  bool fail(std::string message) {
    fault_ = {std::move(message)};
    return false;
  }

  LineFields fields_;
  std::array<bool, LineFields::kCount> seen_{};
  size_t field_ = 0;
  std::vector<Level> levels_;
  Error fault_;
};

}  // namespace

Result<LineFields> read_fields(std::string_view line) { return FieldReader().read(line); }

std::optional<std::string> from_base64(std::string_view text) {
  namespace base64 = boost::beast::detail::base64;
  std::string bytes(base64::decoded_size(text.size() + 3), '\0');  // padding may be left out
  const auto [written, read] = base64::decode(bytes.data(), text.data(), text.size());
  if (read % 4 == 1 || text.find_first_not_of('=', read) != std::string_view::npos)
    return std::nullopt;
  bytes.resize(written);
  return bytes;
}

}  // namespace larder::cli
