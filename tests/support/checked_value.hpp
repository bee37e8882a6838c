// Values that prove, by their bytes alone, which write of which key they came from.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace larder::test {

inline constexpr size_t kMinCheckedSize = sizeof(uint64_t) * 2;

// The version, and then words that depend on the key, the version, the size and their own place.
// `size` is at least kMinCheckedSize.
inline std::string make_checked(std::string_view key, uint64_t version, size_t size) {
  constexpr uint64_t kOdd = 0x9e37'79b9'7f4a'7c15;
  std::string value(size + sizeof version, '\0');  // with room for a whole last word
  char* const bytes = value.data();
  std::memcpy(bytes, &version, sizeof version);
  uint64_t word = ((std::hash<std::string_view>()(key) + version) * kOdd + size) * kOdd;
  for (size_t at = sizeof version; at < size; at += sizeof word) {
    word = (word ^ (word >> 29)) * kOdd + 1;
    std::memcpy(bytes + at, &word, sizeof word);
  }
  value.resize(size);
  return value;
}

// Nothing if the value is torn, cut short, or another key's.
inline std::optional<uint64_t> checked_version(std::string_view key, std::string_view value) {
  if (value.size() < kMinCheckedSize) return std::nullopt;
  uint64_t version = 0;
  std::memcpy(&version, value.data(), sizeof version);
  if (value != make_checked(key, version, value.size())) return std::nullopt;
  return version;
}

}  // namespace larder::test
