#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bench/larder_store.hpp"
#include "bench/redis_store.hpp"

namespace larder::bench {

struct Options {
  size_t keys = 1'000'000;
  size_t reads = 2'000'000;  // in a round
  size_t rounds = 9;
  size_t watch_ms = 1000;  // for a round that goes by the clock
  std::string redis = "redis-server";
  std::string valkey;  // empty: left out
  std::vector<std::string> traces;

  // redis-server, and Valkey if there is one.
  std::vector<std::string> servers() const;
};

using Samples = std::vector<double>;  // one for each round

// What the rows share: the workload, and stores that are loaded with it when first needed.
class Bench {
 public:
  explicit Bench(Options options) : options_(std::move(options)), workload_(options_.keys) {}

  const Options& options() const { return options_; }
  Workload& workload() { return workload_; }
  // For rows whose rounds take seconds.
  size_t few_rounds() const { return std::min<size_t>(options_.rounds, 3); }

  LarderStore& larder();
  Store& map();
  // In both, Larder comes first.
  std::vector<Server*> servers();
  std::vector<Store*> stores();

 private:
  Options options_;
  Workload workload_;
  std::optional<LarderStore> larder_;
  std::unique_ptr<Store> map_;
  std::unique_ptr<Store> lmdb_;
  std::vector<std::unique_ptr<RedisStore>> rivals_;
};

using Clock = std::chrono::steady_clock;

inline double nanoseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::nano>(Clock::now() - start).count();
}

// Throws unless `operation` gets every request right.
double nanoseconds_each(std::span<const Key> trace,
                        const std::function<size_t(std::span<const Key>)>& operation);

// `share` is from 0 to 1. It sorts the samples.
double percentile(Samples& samples, double share);

// "median (least to most)"
std::string summarise(Samples samples, int decimals);

// Measures each contender in turn, round after round, and prints the medians. A ratio to the first
// is taken within each round, so that a machine whose speed drifts favours nobody.
void take_turns(std::string_view unit, const std::vector<std::string>& names, size_t rounds,
                const std::function<double(size_t contender)>& measure);

template <class Stores>
std::vector<std::string> names_of(const Stores& stores) {
  std::vector<std::string> names;
  names.reserve(stores.size());
  for (const auto& store : stores) names.push_back(store->name());
  return names;
}

}  // namespace larder::bench
