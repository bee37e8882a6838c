// Who is subscribed to what.
#pragma once

#include <array>
#include <deque>
#include <optional>
#include <set>
#include <string>
#include <unordered_set>
#include <vector>

#include "base/glob.hpp"
#include "base/long_bytes.hpp"
#include "base/string_map.hpp"
#include "daemon/reply/writer.hpp"

namespace larder::pubsub {

// For one subscriber.
inline constexpr size_t kMaxSubscriptions = size_t{1} << 18;
// Every message is matched against every pattern, so this is for all subscribers together.
inline constexpr size_t kMaxPatternBytes = size_t{128} << 10;

// SUBSCRIBE, PSUBSCRIBE and SSUBSCRIBE each have their own names.
enum Topic : uint8_t { kChannel, kPattern, kShard, kTopics };

class Subscriber {
 public:
  virtual ~Subscriber() = default;
  // It must not subscribe or unsubscribe.
  virtual void deliver(Words message) = 0;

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

// Messages whose subscribers have been chosen, and that wait for a transaction to be committed.
// That is within one turn of the loop, so no subscriber can leave meanwhile.
class HeldMessages {
 public:
  // Holds one message for `subscribers`. Its words are `head` and then `payload`, which is shared
  // with the same message's other audiences.
  void add(const std::unordered_set<Subscriber*>& subscribers, Words head,
           const SharedString& payload);
  // If so, messages have been dropped, and the transaction must not be committed.
  bool is_full() const { return memory() > kMaxMemory; }
  // Delivers each of the first `count` messages that has not been delivered yet.
  void deliver_until(size_t count);
  void truncate(size_t count) { held_.resize(count); }
  size_t size() const { return held_.size(); }
  size_t memory() const { return held_.empty() ? 0 : held_.back().memory_so_far; }

 private:
  static constexpr size_t kMaxMemory = size_t{256} << 20;

  struct Held {
    std::vector<Subscriber*> subscribers;
    std::vector<std::string> head;
    SharedString payload;
    size_t memory_so_far = 0;
  };

  std::deque<Held> held_;
  size_t delivered_ = 0;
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

  // `topic` is kShard or kChannel, and a message to a kChannel reaches matching patterns
  // too. Returns the number of deliveries. If `held` is given, they wait there instead
  // of being made now.
  size_t publish(Topic topic, std::string_view channel, std::string_view message,
                 HeldMessages* held = nullptr);

  const StringMap<Audience>& audiences(Topic topic) const { return audiences_[topic]; }

 private:
  std::array<StringMap<Audience>, kTopics> audiences_;
  size_t pattern_bytes_ = 0;
};

}  // namespace larder::pubsub
