// The keys that the upstream did not have, a moment ago.
#pragma once

#include <cstdint>
#include <list>
#include <string>
#include <string_view>
#include <unordered_map>

namespace larder::upstream {

class Absences {
 public:
  // Past this, the oldest are forgotten early.
  static constexpr size_t kMaxBytes = size_t{16} << 20;

  void remember(std::string_view key, int64_t until_us);
  void forget(std::string_view key);
  void forget_all() { *this = {}; }
  void forget_expired(int64_t now_us);
  bool contains(std::string_view key, int64_t now_us) const;

 private:
  struct Absence {
    std::string key;
    int64_t until_us;
  };

  std::list<Absence> oldest_first_;
  std::unordered_map<std::string_view, std::list<Absence>::iterator> by_key_;
  size_t bytes_ = 0;
};

}  // namespace larder::upstream
