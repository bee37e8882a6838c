#include "daemon/commands/numbers.hpp"

#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <cstdlib>

namespace larder::commands {
namespace {

template <class Number>
std::optional<Number> parse_strictly(std::string_view text, Number convert(const char*, char**)) {
  if (text.empty() || std::isspace(static_cast<unsigned char>(text[0])) != 0) return std::nullopt;
  const std::string terminated(text);
  char* end = nullptr;
  errno = 0;
  const Number value = convert(terminated.c_str(), &end);
  const bool out_of_range = errno == ERANGE && (std::isinf(value) || value == 0);
  if (end != terminated.c_str() + text.size() || out_of_range || std::isnan(value))
    return std::nullopt;
  return value;
}

}  // namespace

std::optional<long double> parse_float(std::string_view text) {
  return text.size() < kMaxFloatSize ? parse_strictly(text, std::strtold) : std::nullopt;
}

std::string format_float(long double value) {
  std::string text(kMaxFloatSize, '\0');
  text.resize(std::snprintf(text.data(), text.size(), "%.17Lf", value));
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text == "-0" ? "0" : text;
}

std::optional<double> parse_score(std::string_view text) {
  // This takes the usual spellings, several times faster than strtod() and with no copy.
  double score = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), score);
  if (error == std::errc() && end == text.end() && !std::isnan(score)) return score;
  return parse_strictly(text, std::strtod);
}

std::optional<double> parse_score_bound(std::string_view text) {
  const std::string terminated(text);
  char* end = nullptr;
  const double score = std::strtod(terminated.c_str(), &end);
  return *end == '\0' && !std::isnan(score) ? std::optional(score) : std::nullopt;
}

}  // namespace larder::commands
