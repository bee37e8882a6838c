#include "bench/workload.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace larder::bench {

Key key_of(size_t number) {
  Key key;
  fmt::format_to_n(key.data(), key.size(), "key:{:012}", number);
  return key;
}

std::vector<Key> keys_from(size_t first, size_t count) {
  std::vector<Key> keys(count);
  for (Key& key : keys) key = key_of(first++);
  return keys;
}

Value value_of(const Key& key) {
  Value value;
  value.fill('v');
  std::ranges::copy(key, value.begin());
  return value;
}

Workload::Workload(size_t keys) : keys_(keys_from(0, keys)) {
  std::vector<double> weights(keys);
  for (size_t i = 0; i < keys; ++i) {
    weights[i] = std::pow(static_cast<double>(i + 1), -kZipfExponent);
  }
  // Or the hot keys would be neighbours in every store's memory.
  std::ranges::shuffle(weights, random_);
  popularity_ = {weights.begin(), weights.end()};
}

std::vector<Key> Workload::next_trace(size_t length) {
  std::vector<Key> trace(length);
  for (Key& key : trace) key = keys_[popularity_(random_)];
  return trace;
}

}  // namespace larder::bench
