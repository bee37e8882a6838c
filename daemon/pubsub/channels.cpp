#include "daemon/pubsub/channels.hpp"

#include "shm/segment.hpp"

namespace larder::pubsub {
namespace {

// About what a subscription takes, with its containers.
size_t cost_of(std::string_view name) { return 2 * name.size() + 256; }

// What a pattern counts toward kMaxPatternBytes. Even a short pattern has a table in memory, and is
// tried for every message. A pattern with text after a star counts for more, since it may have to
// read the whole of a long channel name.
size_t weight_of(std::string_view pattern) {
  const bool searches = pattern.find('*') < pattern.find_last_not_of('*') && pattern != "*";
  return std::max<size_t>(pattern.size(), searches ? 256 : 16);
}

}  // namespace

void HeldMessages::add(const std::unordered_set<Subscriber*>& subscribers, Words head,
                       const SharedString& payload) {
  if (is_full()) return;
  size_t total = memory() + sizeof(Held) + subscribers.size() * sizeof(void*);
  for (const std::string_view word : head) total += sizeof(std::string) + word.size();
  if (held_.empty() || held_.back().payload != payload) total += payload->size();
  held_.push_back(
      {{subscribers.begin(), subscribers.end()}, {head.begin(), head.end()}, payload, total});
}

void HeldMessages::deliver_until(size_t count) {
  std::vector<std::string_view> words;
  for (; delivered_ < count; ++delivered_) {
    const Held& held = held_[delivered_];
    words.assign(held.head.begin(), held.head.end());
    words.emplace_back(*held.payload);
    for (Subscriber* subscriber : held.subscribers) subscriber->deliver(words);
  }
}

bool Channels::subscribe(Subscriber& subscriber, Topic topic, std::string_view name) {
  if (subscriber.names_[topic].contains(name)) return true;
  if (name.size() > (topic == kPattern ? kMaxPatternSize : shm::kMaxKeySize) ||
      subscriber.subscription_count() >= kMaxSubscriptions) {
    return false;
  }
  const bool new_pattern = topic == kPattern && !audiences_[topic].contains(name);
  if (new_pattern && pattern_bytes_ + weight_of(name) > kMaxPatternBytes) return false;
  Audience& audience = audiences_[topic][std::string(name)];
  if (new_pattern) {
    audience.glob.emplace(name);
    pattern_bytes_ += weight_of(name);
  }
  audience.subscribers.insert(&subscriber);
  subscriber.names_[topic].emplace(name);
  subscriber.bytes_ += cost_of(name);
  return true;
}

void Channels::unsubscribe(Subscriber& subscriber, Topic topic, std::string_view name) {
  const auto own = subscriber.names_[topic].find(name);
  if (own == subscriber.names_[topic].end()) return;
  const auto audience = audiences_[topic].find(name);
  audience->second.subscribers.erase(&subscriber);
  if (audience->second.subscribers.empty()) {
    if (topic == kPattern) pattern_bytes_ -= weight_of(name);
    audiences_[topic].erase(audience);
  }
  subscriber.bytes_ -= cost_of(name);
  subscriber.names_[topic].erase(own);  // last, as `name` may lie in it
}

void Channels::unsubscribe_all(Subscriber& subscriber) {
  for (const Topic topic : {kChannel, kPattern, kShard}) {
    const auto& names = subscriber.names_[topic];
    while (!names.empty()) unsubscribe(subscriber, topic, *names.begin());
  }
}

size_t Channels::publish(Topic topic, std::string_view channel, std::string_view message,
                         HeldMessages* held) {
  size_t deliveries = 0;
  SharedString payload;
  const auto tell = [&](const Audience& audience, std::initializer_list<std::string_view> words) {
    deliveries += audience.subscribers.size();
    if (held != nullptr) {
      if (!payload) payload = std::make_shared<const std::string>(message);
      return held->add(audience.subscribers, Words(words).first(words.size() - 1), payload);
    }
    for (Subscriber* subscriber : audience.subscribers) subscriber->deliver(words);
  };
  if (const auto found = audiences_[topic].find(channel); found != audiences_[topic].end()) {
    tell(found->second, {topic == kShard ? "smessage" : "message", channel, message});
  }
  if (topic == kShard) return deliveries;
  for (const auto& [pattern, audience] : audiences_[kPattern]) {
    if (audience.glob->matches(channel)) tell(audience, {"pmessage", pattern, channel, message});
  }
  return deliveries;
}

}  // namespace larder::pubsub
