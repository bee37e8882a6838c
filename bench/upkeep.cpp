// Background work: how soon it is done, and what it costs a writer meanwhile.
#include <stdexcept>
#include <thread>

#include "bench/latencies.hpp"
#include "bench/rows.hpp"

namespace larder::bench::rows {
namespace {

using std::chrono::milliseconds;

template <class Done>
void time_sets_until(LarderStore& store, Latencies& latencies, Done done) {
  const std::vector<Key> keys = keys_from(size_t{1} << 32, 200);
  const auto give_up = Clock::now() + test::kPatience;
  do {
    if (Clock::now() > give_up) throw std::runtime_error("the background work never ended");
    latencies.time_sets(store, keys);
  } while (!done());
}

void while_growing(LarderStore& store, std::span<const Key> keys, Latencies& latencies) {
  latencies.time_sets(store, keys);
}

void while_expiring(LarderStore& store, std::span<const Key> keys, Latencies& latencies) {
  const int64_t deadline = coarse_now_ms() + 50 + std::ssize(keys) / 700;  // time to load them
  store.post_all(keys, deadline, LARDER_DEADLINE);
  if (store.size() != keys.size()) throw std::runtime_error("keys expired before all were loaded");
  std::this_thread::sleep_for(milliseconds(deadline - coarse_now_ms()));
  time_sets_until(store, latencies, [&] { return store.size() <= 200; });
}

void while_flushing(LarderStore& store, std::span<const Key> keys, Latencies& latencies) {
  store.post_each(keys);
  check(larder_clear_all(store.client(), LARDER_POST));
  time_sets_until(store, latencies,
                  [&] { return store.daemon().info_number("used_memory") < 1 << 20; });
}

}  // namespace

void due(Bench& bench) {
  const std::vector<Key> doomed = keys_from(bench.options().keys, bench.options().keys / 100 + 1);
  constexpr milliseconds kLife(100);
  const std::vector<Server*> stores = bench.servers();
  const auto size_of = [&](size_t index) -> double {
    if (index == 0) return static_cast<double>(bench.larder().size());
    return static_cast<double>(static_cast<RedisStore*>(stores[index])->call("DBSIZE")->integer);
  };
  take_turns("percent reclaimed", names_of(stores), bench.few_rounds(), [&](size_t index) {
    if (index == 0) {
      bench.larder().post_all(doomed, kLife.count());
    } else {
      static_cast<RedisStore*>(stores[index])->set_pipelined(doomed, 1000, kLife);
    }
    std::this_thread::sleep_for(kLife + bench.options().watch());
    const double left = size_of(index) - static_cast<double>(bench.options().keys);
    return 100 - 100 * left / static_cast<double>(doomed.size());
  });
}

void stalls(Bench& bench) {
  const std::span<const Key> keys = bench.workload().keys();
  print_columns("", "p99.9 in us: median (range)", "the longest");
  for (const auto& [name, scene] : {std::pair("every key expires at once", &while_expiring),
                                    {"the table grows from empty", while_growing},
                                    {"after FLUSHALL", while_flushing}}) {
    Samples high;
    Samples highest;
    while (high.size() < bench.few_rounds()) {
      LarderStore store({}, "none", LarderStore::room_for(keys.size()));
      Latencies latencies;
      scene(store, keys, latencies);
      high.push_back(latencies.percentile(0.999));
      highest.push_back(latencies.percentile(1));
    }
    print_columns(name, summarise(high, 0), summarise(highest, 0));
  }
}

}  // namespace larder::bench::rows
