#include "bench/workload.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace larder::bench {

Value value_of(const Key& key) {
  Value value;
  value.fill('v');
  std::ranges::copy(key, value.begin());
  return value;
}

Workload::Workload(size_t keys) : keys_(keys) {
  std::vector<double> weights(keys);
  for (size_t i = 0; i < keys; ++i) {
    fmt::format_to_n(keys_[i].data(), keys_[i].size(), "key:{:012}", i);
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
