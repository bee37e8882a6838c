#pragma once

#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <string_view>

namespace larder::lua {

using NumberText = std::array<char, 32>;

// The digits with which Redis passes a script's numbers to commands and to clients.
inline constexpr int kAllDigits = 17;

// As printf("%.*g") would, with 1 to 17 digits. The result points into `room`.
inline std::string_view format_number(double number, int digits, NumberText& room) {
  char* const end = room.data() + room.size();
  // Most numbers are whole, and those are several times faster to print as integers.
  const bool whole = digits >= 14 && number != 0 && std::abs(number) < 1e14 &&
                     static_cast<double>(static_cast<int64_t>(number)) == number;
  const auto printed =
      whole ? std::to_chars(room.data(), end, static_cast<int64_t>(number))
            : std::to_chars(room.data(), end, number, std::chars_format::general, digits);
  return {room.data(), static_cast<size_t>(printed.ptr - room.data())};
}

}  // namespace larder::lua
