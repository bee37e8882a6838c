#pragma once

#include <memory>

#include "config/settings.hpp"
#include "daemon/eviction/evictor.hpp"
#include "daemon/expiry/cycle.hpp"
#include "daemon/store/keyspace.hpp"

namespace larder::commands {

// A keyspace with its expiry and eviction: the whole cache, short of any I/O.
class Engine {
 public:
  Engine(std::unique_ptr<store::Keyspace> keyspace, const store::Clock& clock, uint64_t seed);

  // `settings.maxmemory` has been resolved to a size. Needed before the first write.
  void configure(const config::Settings& settings);

  // Reads the clocks. A front calls it once it has a batch of requests in hand, so that "now" is no
  // earlier than any of them.
  void begin_batch();

  bool has_background_work() const {
    return cycle_.running() || keyspace_->has_work() || evictor_.has_work();
  }
  void step(int64_t slice_us);

  const store::Clock& clock() const { return clock_; }
  store::Keyspace& keyspace() const { return *keyspace_; }
  eviction::Evictor& evictor() { return evictor_; }
  expiry::Cycle& cycle() { return cycle_; }

 private:
  std::unique_ptr<store::Keyspace> keyspace_;
  const store::Clock& clock_;
  eviction::Evictor evictor_;
  expiry::Cycle cycle_;
};

}  // namespace larder::commands
