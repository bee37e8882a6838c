// The prefixes that clients in BCAST mode want to hear about.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <unordered_set>

#include "daemon/resp/limits.hpp"

namespace larder::resp {

class Session;

class TrackedPrefixes {
 public:
  // A prefix counts once for each client that has it.
  bool has_room(size_t prefixes, size_t bytes) const {
    return count_ + prefixes <= kMaxTrackedPrefixes && bytes_ + bytes <= kMaxTrackedPrefixBytes;
  }
  // The client does not have this prefix yet.
  void add(const std::string& prefix, Session& client) {
    clients_[prefix].insert(&client);
    ++count_;
    bytes_ += prefix.size();
  }
  // The client has this prefix.
  void remove(const std::string& prefix, Session& client) {
    const auto found = clients_.find(prefix);
    found->second.erase(&client);
    if (found->second.empty()) clients_.erase(found);
    --count_;
    bytes_ -= prefix.size();
  }
  size_t size() const { return clients_.size(); }

  // Calls visit(client) for each prefix of the key and each client that has it.
  //
  // It finds the last prefix that does not sort after the key. Any other prefix of the key must lie
  // within the bytes that the key shares with that one, so each search goes on with a shorter key.
  // The cost thus grows only with the logarithm of the number of prefixes.
  template <class Visit>
  void for_each_client(std::string_view key, Visit visit) const {
    for (auto after = clients_.upper_bound(key); after != clients_.begin();
         after = clients_.upper_bound(key)) {
      const auto& [prefix, clients] = *std::prev(after);
      size_t shared = std::ranges::mismatch(prefix, key).in1 - prefix.begin();
      if (shared == prefix.size()) {
        for (Session* client : clients) visit(*client);
        if (shared == 0) return;
        --shared;
      }
      key = key.substr(0, shared);
    }
  }

 private:
  std::map<std::string, std::unordered_set<Session*>, std::less<>> clients_;
  size_t count_ = 0;
  size_t bytes_ = 0;
};

}  // namespace larder::resp
