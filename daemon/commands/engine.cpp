#include "daemon/commands/engine.hpp"

namespace larder::commands {

Engine::Engine(std::unique_ptr<store::Keyspace> keyspace, const store::Clock& clock, uint64_t seed)
    : keyspace_(std::move(keyspace)),
      clock_(clock),
      evictor_(*keyspace_, seed, clock.monotonic_us()),
      cycle_(*keyspace_, clock) {
  begin_batch();
}

void Engine::configure(const config::Settings& settings) {
  store::Partitions partitions(settings.maxmemory.value_or(config::kDefaultMaxmemory));
  for (const config::DatabaseLimit& each : settings.databases) {
    partitions.set_aside(each.number, each.maxmemory);
  }
  keyspace_->set_partitions(partitions);
  evictor_.configure(settings);
  cycle_.tune(expiry::Tuning::from(settings.active_expire_effort, settings.hz));
}

void Engine::begin_batch() {
  keyspace_->set_now(clock_.unix_ms());
  evictor_.set_time(clock_.monotonic_us());
}

void Engine::step(int64_t slice_us) {
  begin_batch();
  if (cycle_.running() && keyspace_->has_work()) slice_us /= 2;
  cycle_.step(slice_us);
  const store::Budget budget(clock_, slice_us);
  if (keyspace_->has_work()) keyspace_->step(budget);
  evictor_.step(budget);
}

}  // namespace larder::commands
