#pragma once

#include "bench/bench.hpp"

namespace larder::bench {

// The times of single requests, in microseconds.
class Latencies {
 public:
  template <class Request>
  void time(Request request) {
    const auto start = Clock::now();
    request();
    times_.push_back(nanoseconds_since(start) / 1000);
  }

  void time_sets(Server& store, std::span<const Key> keys) {
    for (const Key& key : keys) time([&] { store.set_each({&key, 1}); });
  }

  size_t count() const { return times_.size(); }
  double percentile(double share) { return bench::percentile(times_, share); }

 private:
  Samples times_;
};

}  // namespace larder::bench
