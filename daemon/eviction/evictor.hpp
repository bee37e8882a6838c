#pragma once

#include <functional>
#include <memory>

#include "config/settings.hpp"
#include "daemon/eviction/access_tracker.hpp"
#include "daemon/eviction/victims.hpp"

namespace larder::eviction {

// The keyspace's policy, as maxmemory-policy names it.
class Evictor final : public store::Policy {
 public:
  // Becomes the policy of `keyspace`, as noeviction.
  Evictor(store::Keyspace& keyspace, uint64_t seed, int64_t monotonic_us);

  void configure(const config::Settings& settings);

  // Before each batch of commands or step of background work.
  void set_time(int64_t monotonic_us) {
    tracker_.set_time(monotonic_us);
    touches_collected_ = false;
    if (victims_) victims_->between_batches();
  }
  // `collect` applies the touches that clients have posted. It runs before a batch's first victim.
  void collect_touches_with(std::function<void()> collect) {
    collect_touches_ = std::move(collect);
  }

  // Once a batch at most. It may delete expired keys.
  void collect_touches() {
    if (collect_touches_ && !std::exchange(touches_collected_, true)) collect_touches_();
  }

  bool has_work() const { return victims_ && victims_->has_work(); }
  void step(const store::Budget& budget);

  AccessTracker& tracker() { return tracker_; }

  Scope scope() const override { return scope_; }
  bool evict_one() override;
  Access on_insert(const store::Key& key, std::optional<Access> brought) override;
  Access on_access(Access access) override { return tracker_.accessed(access); }
  Access on_overwrite(Access access) override;

 private:
  store::Keyspace& keyspace_;
  shm::Random random_;
  AccessTracker tracker_;
  Scope scope_ = Scope::kNothing;
  std::unique_ptr<Victims> victims_;
  std::function<void()> collect_touches_;
  bool touches_collected_ = false;
};

}  // namespace larder::eviction
