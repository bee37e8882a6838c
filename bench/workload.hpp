#pragma once

#include <array>
#include <chrono>
#include <cstring>
#include <random>
#include <string_view>
#include <vector>

namespace larder::bench {

using Key = std::array<char, 16>;
using Value = std::array<char, 64>;

inline constexpr double kZipfExponent = 0.99;
// Longer than any run: the stores check it on each read, and nothing expires.
inline constexpr std::chrono::milliseconds kTtl = std::chrono::hours(24);

template <size_t N>
std::string_view text_of(const std::array<char, N>& bytes) {
  return {bytes.data(), N};
}

Key key_of(size_t number);
std::vector<Key> keys_from(size_t first, size_t count);

// A value starts with its key, so a read can be checked with one comparison.
Value value_of(const Key& key);
inline bool is_value_of(const Key& key, const Value& value, size_t len) {
  return len == value.size() && std::memcmp(value.data(), key.data(), key.size()) == 0;
}

// The keys, and seeded traces of requests for them.
class Workload {
 public:
  explicit Workload(size_t keys);

  const std::vector<Key>& keys() const { return keys_; }
  // Holds the keys themselves, so that fetching the next one costs a store no cache miss.
  std::vector<Key> next_trace(size_t length);

 private:
  std::vector<Key> keys_;
  std::mt19937_64 random_;
  std::discrete_distribution<size_t> popularity_;
};

}  // namespace larder::bench
