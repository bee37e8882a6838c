#pragma once

#include <algorithm>
#include <functional>
#include <initializer_list>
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
  std::string valkey;    // empty: left out
  std::string baseline;  // a larderd of another build; empty: left out
  std::vector<std::string> traces;

  std::chrono::milliseconds watch() const { return std::chrono::milliseconds(watch_ms); }
  // `full` with the default number of keys or more, and less in proportion, down to `least`.
  size_t scaled(size_t full, size_t least) const;
  // redis-server, and Valkey if there is one.
  std::vector<std::string> servers() const;
};

using Samples = std::vector<double>;  // one for each round
using Figures = std::vector<double>;  // what one turn measured, one for each unit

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
  // Valkey if there is one, or else Redis.
  RedisStore& rival();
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
double nanoseconds_each(size_t requests, const std::function<size_t()>& operation);
double nanoseconds_each(std::span<const Key> trace,
                        const std::function<size_t(std::span<const Key>)>& operation);

// `share` is from 0 to 1. It sorts the samples.
double percentile(Samples& samples, double share);

double median(Samples samples);

// "ratio (least to most)", where the range is that of the rounds' own ratios.
std::string ratio_of_medians(const Samples& over, const Samples& under);

// "median (least to most)"
std::string summarise(Samples samples, int decimals);

// One line of a table.
void print_columns(std::string_view name, std::string_view first, std::string_view second);

// Measures each contender in turn, round after round. The result is by unit, then by contender.
std::vector<std::vector<Samples>> measure_in_turns(
    size_t contenders, size_t rounds, const std::function<Figures(size_t contender)>& measure);

// Measures in turns, prints the medians, and returns each contender's samples. A ratio to the first
// is taken within each round, so that a machine whose speed drifts favours nobody.
std::vector<Samples> take_turns(std::string_view unit, const std::vector<std::string>& names,
                                size_t rounds,
                                const std::function<double(size_t contender)>& measure);
// The same for turns that give several figures, with a table for each.
void take_turns(std::initializer_list<std::string_view> units,
                const std::vector<std::string>& names, size_t rounds,
                const std::function<Figures(size_t contender)>& measure);

// Combines two contenders' samples, round by round.
template <class Operation>
Samples by_round(Samples left, const Samples& right, Operation operation) {
  std::ranges::transform(left, right, left.begin(), operation);
  return left;
}

template <class Stores>
std::vector<std::string> names_of(const Stores& stores) {
  std::vector<std::string> names;
  names.reserve(stores.size());
  for (const auto& store : stores) names.push_back(store->name());
  return names;
}

}  // namespace larder::bench
