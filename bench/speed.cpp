// One client's time for each request.
#include <fmt/format.h>

#include "bench/rows.hpp"

namespace larder::bench::rows {
namespace {

// A remote store gets one request for `remote_share`, which makes its round about as long.
template <class Kind>
void compare_speed(Bench& bench, const std::vector<Kind*>& stores,
                   size_t (Kind::*operation)(std::span<const Key>), size_t requests,
                   size_t remote_share) {
  const auto time = [&](Kind& store, std::span<const Key> trace) {
    if (store.remote()) trace = trace.first((trace.size() - 1) / remote_share + 1);
    return nanoseconds_each(trace, std::bind_front(operation, &store));
  };
  for (Kind* store : stores) time(*store, bench.workload().keys());  // takes the page faults

  std::vector<Key> trace;
  size_t turns = 0;
  take_turns("ns each", names_of(stores), bench.options().rounds, [&](size_t index) {
    if (turns++ % stores.size() == 0) trace = bench.workload().next_trace(requests);
    return time(*stores[index], trace);
  });
}

}  // namespace

void get(Bench& bench) {
  compare_speed(bench, bench.stores(), &Store::get_each, bench.options().reads, 100);
}

void get_many(Bench& bench) {
  compare_speed(bench, {&bench.larder(), &bench.map()}, &Store::get_batches, bench.options().reads,
                1);
}

void set(Bench& bench) {
  compare_speed(bench, bench.servers(), &Server::set_each, bench.options().reads / 8 + 1, 25);
}

void post(Bench& bench) {
  compare_speed(bench, bench.servers(), &Server::post_each, bench.options().reads, 10);
}

void scale(Bench& bench) {
  Options options = bench.options();
  options.keys *= 10;
  Bench large(options);
  for (Bench* each : {&bench, &large}) {
    const std::vector<Store*> stores = {&each->larder(), &each->map()};
    const size_t keys = each->options().keys;
    fmt::print("  {} keys, which take {} bytes each in Larder and {} in the map\n", keys,
               stores[0]->memory() / keys, stores[1]->memory() / keys);
    compare_speed(*each, stores, &Store::get_each, options.reads, 1);
  }
}

}  // namespace larder::bench::rows
