#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <string_view>

#include "bench/store.hpp"

namespace larder::bench {

// A hash map private to this process, with deadlines: the limit for a cache that is shared.
class PrivateMap {
 public:
  static constexpr const char* kName = "absl::flat_hash_map";

  void set(std::string_view key, std::string_view value) {
    map_[std::string(key)] = {std::string(value), coarse_now_ms() + kTtl.count()};
  }

  // Null if the key is absent or has expired.
  const std::string* find(std::string_view key) const {
    const auto found = map_.find(absl::string_view(key.data(), key.size()));
    if (found == map_.end() || has_expired(found->second.deadline_ms)) return nullptr;
    return &found->second.value;
  }

 private:
  struct Entry {
    std::string value;
    int64_t deadline_ms = 0;
  };
  absl::flat_hash_map<std::string, Entry> map_;
};

}  // namespace larder::bench
