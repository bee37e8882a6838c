// Who is subscribed to what.
#pragma once

#include <array>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <unordered_set>

#include "base/glob.hpp"
#include "base/string_map.hpp"

namespace larder::resp {

// SUBSCRIBE, PSUBSCRIBE and SSUBSCRIBE each have their own names.
enum Topic : uint8_t { kChannel, kPattern, kShard, kTopics };

class Subscriber {
 public:
  virtual ~Subscriber() = default;
  // It must not subscribe or unsubscribe.
  virtual void deliver(std::initializer_list<std::string_view> message) = 0;

  const std::set<std::string, std::less<>>& subscriptions(Topic topic) const {
    return names_[topic];
  }
  size_t subscription_count() const {
    return names_[kChannel].size() + names_[kPattern].size() + names_[kShard].size();
  }
  size_t subscription_bytes() const { return bytes_; }

 private:
  friend class Channels;

  std::array<std::set<std::string, std::less<>>, kTopics> names_;
  size_t bytes_ = 0;
};

class Channels {
 public:
  struct Audience {
    std::unordered_set<Subscriber*> subscribers;
    std::optional<Glob> glob;  // for a pattern
  };

  // False if it would pass a limit.
  bool subscribe(Subscriber& subscriber, Topic topic, std::string_view name);
  void unsubscribe(Subscriber& subscriber, Topic topic, std::string_view name);
  void unsubscribe_all(Subscriber& subscriber);

  // To kChannel, which patterns hear too, or to kShard. Returns the number of deliveries.
  size_t publish(Topic topic, std::string_view channel, std::string_view message);

  const StringMap<Audience>& audiences(Topic topic) const { return audiences_[topic]; }

 private:
  std::array<StringMap<Audience>, kTopics> audiences_;
  size_t pattern_bytes_ = 0;
};

}  // namespace larder::resp
