#include "base/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

namespace larder {
namespace {

char with_case(char letter, char from_a, char to_a) {
  return letter >= from_a && letter < from_a + 26 ? static_cast<char>(letter - from_a + to_a)
                                                  : letter;
}

}  // namespace

std::string quote(std::string_view bytes) {
  std::string out = "\"";
  for (const char byte : bytes) {
    switch (byte) {
      case '"': out += "\\\""; break;
      case '\\': out += "\\\\"; break;
      case '\n': out += "\\n"; break;
      case '\r': out += "\\r"; break;
      case '\t': out += "\\t"; break;
      default:
        if (byte >= ' ' && byte <= '~') {
          out += byte;
        } else {
          out += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
        }
    }
  }
  return out + '"';
}

std::optional<std::string> unquote(std::string_view quoted) {
  constexpr std::string_view kEscapes = "\"\\nrt";
  constexpr std::string_view kEscaped = "\"\\\n\r\t";
  if (quoted.size() < 2 || quoted.front() != '"' || quoted.back() != '"') return std::nullopt;
  std::string bytes;
  for (std::string_view rest = quoted.substr(1, quoted.size() - 2); !rest.empty();) {
    uint8_t byte = 0;
    if (rest[0] != '\\' && rest[0] != '"') {
      bytes += rest[0];
      rest.remove_prefix(1);
    } else if (rest[0] == '\\' && rest.size() >= 2 && kEscapes.find(rest[1]) != kEscapes.npos) {
      bytes += kEscaped[kEscapes.find(rest[1])];
      rest.remove_prefix(2);
    } else if (rest.starts_with("\\x") && rest.size() >= 4 &&
               std::from_chars(rest.data() + 2, rest.data() + 4, byte, 16).ptr == rest.data() + 4) {
      bytes += static_cast<char>(byte);
      rest.remove_prefix(4);
    } else {
      return std::nullopt;
    }
  }
  return bytes;
}

std::string printable(std::string_view bytes) {
  const std::string quoted = quote(bytes);
  return quoted.substr(1, quoted.size() - 2);
}

std::string to_lower(std::string_view text) {
  std::string out(text);
  for (char& letter : out) letter = with_case(letter, 'A', 'a');
  return out;
}

std::string to_upper(std::string_view text) {
  std::string out(text);
  for (char& letter : out) letter = with_case(letter, 'a', 'A');
  return out;
}

bool equals_lower(std::string_view text, std::string_view lower) {
  return std::ranges::equal(text, lower, {}, [](char each) { return with_case(each, 'A', 'a'); });
}

std::vector<std::string_view> split_words(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  std::vector<std::string_view> words;
  for (size_t start = 0; (start = text.find_first_not_of(kSpace, start)) != text.npos;) {
    start +=
        words.emplace_back(text.substr(start, text.find_first_of(kSpace, start) - start)).size();
  }
  return words;
}

std::optional<int64_t> parse_integer(std::string_view text) {
  if (text != "0" && (text.starts_with('0') || text.starts_with("-0"))) return std::nullopt;
  int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

std::string human_size(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{}B", bytes);
  constexpr std::string_view kUnits = "KMGTPE";
  double scaled = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; scaled >= 1024; ++unit) scaled /= 1024;
  return fmt::format("{:.2f}{}", scaled, kUnits[unit]);
}

std::string utc_time(int64_t unix_ms) {
  const time_t seconds = unix_ms / 1000;
  std::tm fields{};
  gmtime_r(&seconds, &fields);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", &fields)};
}

}  // namespace larder
