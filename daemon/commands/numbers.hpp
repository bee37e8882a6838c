// Numbers with fractions, read and printed with Redis's precision and tolerance.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace larder::commands {

inline constexpr std::string_view kNotFloat = "value is not a valid float";
inline constexpr std::string_view kNotFinite = "increment would produce NaN or Infinity";

// For INCRBYFLOAT and HINCRBYFLOAT. Text of kMaxFloatSize or more is no number.
inline constexpr size_t kMaxFloatSize = 5 << 10;
std::optional<long double> parse_float(std::string_view text);
std::string format_float(long double value);

// Neither of these gives NaN.
std::optional<double> parse_score(std::string_view text);
// Redis is more lenient with the ends of a range: an empty word is 0, and too large
// a number is infinite.
std::optional<double> parse_score_bound(std::string_view text);

}  // namespace larder::commands
