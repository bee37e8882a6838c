// Keys whose store or delete has failed. Few callers look at the result, so such a key holds a
// value that the program believes to be gone. It reads as a miss until that value is deleted.
#pragma once

#include <chrono>
#include <map>
#include <set>
#include <string>

#include "bytes.hpp"

namespace larder_php {

class OutdatedKeys {
 public:
  static constexpr size_t kMaxBytes = size_t{16} << 20;

  bool empty() const { return keys_.empty(); }
  bool contains(std::string_view key) const { return keys_.contains(key); }
  // False if there is no room for it.
  bool add(larder_client* client, std::string_view key);
  void remove(std::string_view key);
  // For any other write that has failed but may yet be applied. That does not outdate the key,
  // which may hold another worker's lock, but add() can no longer tell what its old value will be.
  void note_write_in_doubt(std::string_view key);
  // A worker's writes apply in order, so no earlier one is still on its way.
  void on_answered_write() { in_doubt_.clear(); }
  // Deletes their old values, unless the daemon is still down or the last try has only just failed.
  void try_to_delete(larder_client* client);

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr size_t kOverheadPerKey = 104;
  static constexpr size_t kMaxInDoubt = 65536;  // with that many, every key counts as in doubt
  // Failed tries take no more than about a tenth of the program's time.
  static constexpr int kRetryFactor = 10;

  // The delete may come hours later, and must not free a lock that another worker has taken since.
  struct OldValue {
    enum Kind { kAbsent, kKnown, kUnknown };  // with kUnknown, any value is deleted

    static OldValue of(const Read& read);
    larder_status post_delete(larder_client* client, std::string_view key, bool has_upstream) const;

    Kind kind = kUnknown;
    size_t hash = 0;
    int64_t deadline_ms = 0;
  };

  std::map<std::string, OldValue, std::less<>> keys_;
  size_t bytes_ = 0;
  std::set<size_t> in_doubt_;  // keys' hashes
  Clock::time_point next_try_;
};

}  // namespace larder_php
