#include <strings.h>

#include <charconv>
#include <cstdlib>
#include <optional>

#include "daemon/lua/buffer.hpp"
#include "daemon/lua/json.hpp"

namespace larder::lua {
namespace {

// The text is a Lua string, and so is followed by a NUL. Like any other NUL, that ends it.
class JsonDecoder {
 public:
  JsonDecoder(lua_State* vm, const JsonSettings& settings, std::string_view json)
      : vm_(vm), meter_(Meter::of(vm)), settings_(settings), json_(json.data()), string_(vm) {}

  void decode() {
    push_value(read_token(), 0);
    expect(read_token(), kEnd, "the end");
  }

 private:
  enum Token {
    kObjectStart,
    kObjectEnd,
    kArrayStart,
    kArrayEnd,
    kColon,
    kComma,
    kString,
    kNumber,
    kBoolean,
    kNull,
    kEnd,
    kInvalid
  };
  // As cjson's errors name them.
  static constexpr const char* kTokenNames[] = {
      "T_OBJ_BEGIN", "T_OBJ_END", "T_ARR_BEGIN", "T_ARR_END", "T_COLON", "T_COMMA",
      "T_STRING",    "T_NUMBER",  "T_BOOLEAN",   "T_NULL",    "T_END"};

  void push_value(Token token, int depth) {
    switch (token) {
      case kString: return string_.push();
      case kNumber: return lua_pushnumber(vm_, number_);
      case kBoolean: return lua_pushboolean(vm_, json_[token_start_] == 't');
      case kNull: return lua_pushlightuserdata(vm_, nullptr);
      case kObjectStart: return push_object(depth + 1);
      case kArrayStart: return push_array(depth + 1);
      default: refuse(token, "value");
    }
  }

  void push_table(int depth) {
    if (depth > std::min(settings_.decode_max_depth, JsonSettings::kMaxDepth) ||
        !lua_checkstack(vm_, 6)) {
      raise(vm_, "Found too many nested data structures (%d) at character %d", depth,
            static_cast<int>(at_));
    }
    lua_newtable(vm_);
  }

  void push_object(int depth) {
    push_table(depth);
    Token token = read_token();
    if (token == kObjectEnd) return;
    for (;; token = read_token()) {
      expect(token, kString, "object key string");
      string_.push();
      expect(read_token(), kColon, "colon");
      push_value(read_token(), depth);
      lua_rawset(vm_, -3);
      token = read_token();
      if (token == kObjectEnd) return;
      expect(token, kComma, "comma or object end");
    }
  }

  void push_array(int depth) {
    push_table(depth);
    Token token = read_token();
    if (token == kArrayEnd) return;
    for (int index = 1;; ++index, token = read_token()) {
      push_value(token, depth);
      lua_rawseti(vm_, -2, index);
      token = read_token();
      if (token == kArrayEnd) return;
      expect(token, kComma, "comma or array end");
    }
  }

  void expect(Token token, Token wanted, const char* description) {
    if (token != wanted) refuse(token, description);
  }

  [[noreturn]] void refuse(Token token, const char* expected) {
    raise(vm_, "Expected %s but found %s at character %d", expected,
          token == kInvalid ? problem_ : kTokenNames[token], static_cast<int>(token_start_ + 1));
  }

  // Invalid input becomes a token too, so that the error can say what was expected in its place.
  Token invalid(const char* problem) {
    problem_ = problem;
    token_start_ = at_;
    return kInvalid;
  }

  Token read_token() {
    const size_t spaces = std::strspn(json_ + at_, " \t\r\n");
    meter_.charge(vm_, 4 + spaces);
    token_start_ = at_ += spaces;
    const char first = json_[at_];
    if (first == '\0') return kEnd;
    // In the order of Token.
    const size_t punctuation = std::string_view("{}[]:,").find(first);
    if (punctuation != std::string_view::npos) {
      ++at_;
      return static_cast<Token>(punctuation);
    }
    if (first == '"') return read_string();
    if (skip("true") || skip("false")) return kBoolean;
    if (skip("null")) return kNull;
    const bool is_numeric = first == '-' || (first >= '0' && first <= '9');
    const bool is_lax = is_number_outside_json();
    if (is_lax && !settings_.decode_invalid_numbers) {
      return invalid(is_numeric ? "invalid number" : "invalid token");
    }
    return is_numeric || is_lax ? read_number() : invalid("invalid token");
  }

  bool skip(std::string_view word) {
    if (std::strncmp(json_ + at_, word.data(), word.size()) != 0) return false;
    at_ += word.size();
    return true;
  }

  // A plus, a leading zero, hexadecimal digits, infinity or NaN.
  bool is_number_outside_json() const {
    const char* text = json_ + at_;
    if (*text == '+') return true;
    if (*text == '-') ++text;
    if (*text == '0') return text[1] == 'x' || text[1] == 'X' || (text[1] >= '0' && text[1] <= '9');
    return strncasecmp(text, "inf", 3) == 0 || strncasecmp(text, "nan", 3) == 0;
  }

  Token read_number() {
    char* end = nullptr;
    number_ = std::strtod(json_ + at_, &end);
    const auto size = static_cast<size_t>(end - (json_ + at_));
    if (size == 0) return invalid("invalid number");
    meter_.charge(vm_, size);
    at_ += size;
    return kNumber;
  }

  Token read_string() {
    string_.clear();
    for (++at_;;) {
      const size_t plain = std::strcspn(json_ + at_, "\"\\");
      string_.add({json_ + at_, plain});
      at_ += plain;
      if (json_[at_] == '\0') return invalid("unexpected end of string");
      if (skip("\"")) return kString;
      if (json_[at_ + 1] == 'u') {
        if (!read_unicode_escape()) return invalid("invalid unicode escape code");
        continue;
      }
      const size_t named = std::string_view("\"\\/bfnrt").find(json_[at_ + 1]);
      if (named == std::string_view::npos) return invalid("invalid escape code");
      string_.add("\"\\/\b\f\n\r\t"[named]);
      at_ += 2;
    }
  }

  // The code unit of the "\uXXXX" escape at `at`, if there is a valid one.
  std::optional<uint32_t> code_unit_at(size_t at) const {
    const char* text = json_ + at;
    if (strnlen(text, 6) < 6 || text[0] != '\\' || text[1] != 'u') return std::nullopt;
    uint32_t unit = 0;
    if (std::from_chars(text + 2, text + 6, unit, 16).ptr != text + 6) return std::nullopt;
    return unit;
  }

  bool read_unicode_escape() {
    const auto is_in_block = [](uint32_t unit, uint32_t block) { return (unit & 0xfc00) == block; };
    const auto first = code_unit_at(at_);
    if (!first || is_in_block(*first, 0xdc00)) return false;
    uint32_t code = *first;
    if (is_in_block(code, 0xd800)) {
      const auto second = code_unit_at(at_ + 6);
      if (!second || !is_in_block(*second, 0xdc00)) return false;
      code = 0x10000 + ((code & 0x3ff) << 10) + (*second & 0x3ff);
      at_ += 6;
    }
    at_ += 6;
    add_utf8(code);
    return true;
  }

  void add_utf8(uint32_t code) {
    constexpr uint32_t kFirstByteMarks[] = {0, 0xc0, 0xe0, 0xf0};
    int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    string_.add(static_cast<char>(kFirstByteMarks[following] | (code >> (6 * following))));
    while (following-- > 0)
      string_.add(static_cast<char>(0x80 | ((code >> (6 * following)) & 0x3f)));
  }

  lua_State* vm_;
  Meter& meter_;
  const JsonSettings& settings_;
  const char* json_;
  size_t at_ = 0;

  // About the last token.
  size_t token_start_ = 0;
  Buffer string_;
  double number_ = 0;
  const char* problem_ = "";
};

}  // namespace

void decode_json(lua_State* vm, const JsonSettings& settings) {
  const std::string_view json = check_text(vm, 1);
  if (json.size() >= 2 && (json[0] == '\0' || json[1] == '\0')) {
    raise(vm, "JSON parser does not support UTF-16 or UTF-32");
  }
  JsonDecoder(vm, settings, json).decode();
}

}  // namespace larder::lua
