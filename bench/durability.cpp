#include "bench/durability.hpp"

#include <algorithm>
#include <stdexcept>

#include "tests/support/interrupt.hpp"

namespace larder::bench {
namespace {

constexpr size_t kMostRounds = 3;  // each takes seconds

enum class Rivals { kWithout, kWith };

double milliseconds_of(DurableStore& store, void (DurableStore::*step)()) {
  const auto start = std::chrono::steady_clock::now();
  (store.*step)();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

// A store that came back empty would be fast.
void check_keys(Store& store, std::span<const Key> keys) {
  const size_t stride = store.remote() ? 100 : 1;
  std::vector<Key> sample;
  for (size_t i = 0; i < keys.size(); i += stride) sample.push_back(keys[i]);
  if (store.get_each(sample) != sample.size())
    throw std::runtime_error(store.name() + " lost keys");
}

// Gives each store, already saved once, its turn at `measure`, round after round.
void compare(const Bench& bench, Rivals rivals, double (*measure)(DurableStore&)) {
  const Options& options = bench.options();
  const std::span<const Key> keys = bench.workload().keys();
  std::vector<std::unique_ptr<DurableStore>> stores;
  stores.push_back(load_durable_larder(keys));
  if (rivals == Rivals::kWith) {
    stores.push_back(load_redis(options.redis, keys));
    if (!options.valkey.empty()) stores.push_back(load_redis(options.valkey, keys));
  }
  std::vector<std::string> names;
  for (const auto& store : stores) {
    store->save();
    names.push_back(store->name());
  }

  std::vector<Samples> times(stores.size());
  for (size_t round = 0; round < std::min(options.rounds, kMostRounds); ++round) {
    for (size_t turn = 0; turn < stores.size(); ++turn) {
      const size_t index = (round + turn) % stores.size();
      test::throw_if_interrupted();
      times[index].push_back(measure(*stores[index]));
      check_keys(*stores[index], keys);
    }
  }
  print_times("ms", names, times);
}

}  // namespace

void restart(Bench& bench) {
  compare(bench, Rivals::kWithout, [](DurableStore& store) {
    store.crash();
    return milliseconds_of(store, &DurableStore::start);
  });
}

void save(Bench& bench) {
  compare(bench, Rivals::kWith,
          [](DurableStore& store) { return milliseconds_of(store, &DurableStore::save); });
}

void load(Bench& bench) {
  compare(bench, Rivals::kWith, [](DurableStore& store) {
    store.crash();
    store.lose_memory();
    return milliseconds_of(store, &DurableStore::start);
  });
}

}  // namespace larder::bench
