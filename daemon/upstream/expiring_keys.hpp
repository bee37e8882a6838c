// Names of keys, each remembered for a moment, such as those that the upstream did not have.
#pragma once

#include <cstdint>
#include <list>
#include <string>
#include <string_view>
#include <unordered_map>

namespace larder::upstream {

class ExpiringKeys {
 public:
  // Past this, the oldest are forgotten early.
  static constexpr size_t kMaxBytes = size_t{16} << 20;

  void remember(std::string_view key, int64_t until_us);
  void forget(std::string_view key);
  void forget_all() { *this = {}; }
  void forget_expired(int64_t now_us);
  bool contains(std::string_view key, int64_t now_us) const;

 private:
  struct Entry {
    std::string key;
    int64_t until_us;
  };

  std::list<Entry> oldest_first_;
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_key_;
  size_t bytes_ = 0;
};

}  // namespace larder::upstream
