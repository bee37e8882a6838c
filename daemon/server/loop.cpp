// The daemon's one thread: sockets, then channels, then the tick, then a slice of background work.
#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"
#include "daemon/server/server.hpp"
#include "daemon/server/spinner.hpp"

namespace larder::server {
namespace {

// Short enough that a write never waits long behind it.
constexpr int64_t kBackgroundSliceUs = 100;
// Asking the kernel costs as much as a write does, so a busy loop does not ask on every turn.
constexpr int64_t kSocketPollIntervalUs = 25;

}  // namespace

void Server::run() {
  Spinner spinner;
  int64_t next_poll_us = 0;
  while (!stopping_ && !restoring_) {
    const int64_t now = clock_.monotonic_us();
    // Poll before serving the channels, so that a channel that was signalled during a long turn
    // does not wait through another.
    if (now >= next_poll_us) {
      loop_->poll(0);
      next_poll_us = now + kSocketPollIntervalUs;
    }
    bool served = linked_->serve(now);
    if (redis_->serve()) {
      served = true;
      next_poll_us = 0;
    }
    if (served) spinner.on_served(now);
    if (std::exchange(reload_due_, false)) reload();
    if (now >= next_tick_us_) tick(now);
    for (upstream::NearCache& cache : near_caches_) cache.step(now);
    commands_->leases().wake(now);
    persistence_->flush(now);
    watchdog_.feed(now);
    engine().cycle().try_begin_fast();

    if (engine().has_background_work() || linked_->touches().has_work()) {
      engine().step(kBackgroundSliceUs);
      linked_->touches().step();
    } else if (served || redis_->has_work()) {
      continue;
    } else if (spinner.should_spin(now)) {
      shm::spin_pause();
    } else if (rest(now)) {
      next_poll_us = clock_.monotonic_us() + kSocketPollIntervalUs;
    }
  }
}

void Server::tick(int64_t now_us) {
  next_tick_us_ = now_us + 1'000'000 / settings_.hz;
  engine().begin_batch();
  linked_->tick(now_us);
  redis_->tick(now_us);
  scrapers_->tick(metrics::Front::Clock::now());
  for (const FrontSocket& each : sockets_) each.socket->resume();
  commands_->release_spare_memory();
  command_rate_.sample(commands_->statistics().totals().processed, now_us);
  persistence_->tick(now_us);
  restoring_ = persistence_->has_restore();
  if (!segment_is_gone_ && !segment().is_installed()) {
    segment_is_gone_ = true;
    log::error(
        "the segment {} has been removed or replaced, so if larderd is killed, only what is on "
        "disk survives; restart it to make a new segment. If its user logged out, loginctl "
        "enable-linger prevents this",
        quote(settings_.segment));
  }
  engine().cycle().begin_slow();
}

bool Server::rest(int64_t now_us) {
  const int64_t channels_due_us = linked_->park_all(now_us);
  if (stopping_ || channels_due_us <= now_us) return false;
  int64_t wake_us = std::min({channels_due_us, next_tick_us_, watchdog_.due_us(),
                              persistence_->flush_due_us(), commands_->leases().due_us()});
  for (upstream::NearCache& cache : near_caches_) wake_us = std::min(wake_us, cache.due_us());
  loop_->poll(static_cast<int>(std::max<int64_t>(wake_us - now_us + 999, 0) / 1000));
  return true;
}

void Server::run_links(int64_t patience_us, const std::function<bool(upstream::NearCache&)>& done) {
  for (const store::Budget budget(clock_, patience_us); !budget.spent(); loop_->poll(1)) {
    while (linked_ && linked_->serve(0)) {
    }
    for (upstream::NearCache& cache : near_caches_) cache.step(clock_.monotonic_us());
    if (std::ranges::all_of(near_caches_, done)) return;
  }
}

}  // namespace larder::server
