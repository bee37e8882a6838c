#pragma once

#include "config/settings.hpp"
#include "daemon/pubsub/channels.hpp"
#include "daemon/store/keyspace.hpp"

namespace larder::pubsub {

// Publishes the changes that notify-keyspace-events asks for, whichever front made them.
class Notifier final : private store::Listener {
 public:
  Notifier(store::Keyspace& keyspace, Channels& channels, const config::Settings& settings)
      : keyspace_(keyspace), channels_(channels), settings_(settings) {
    keyspace.add_listener(*this);
  }
  ~Notifier() override { keyspace_.remove_listener(*this); }

  // A transaction calls this for each command's changes as they are made, since its commit shows
  // only their net effect. The events wait in `held` until the commit.
  void announce(std::span<const store::Change> batch, HeldMessages* held);

 private:
  void on_commit(std::span<const store::Change> batch) override { announce(batch, nullptr); }
  bool wants(char event_class) const;
  void notify(char event_class, std::string_view event, const store::Key& key, HeldMessages* held);

  store::Keyspace& keyspace_;
  Channels& channels_;
  const config::Settings& settings_;
};

}  // namespace larder::pubsub
