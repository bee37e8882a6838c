// Restarting, saving, journalling and loading.
#include <fmt/format.h>

#include <stdexcept>

#include "bench/cpu.hpp"
#include "bench/rows.hpp"

namespace larder::bench::rows {
namespace {

enum class Rivals { kWithout, kWith };

double milliseconds_of(DurableStore& store, void (DurableStore::*step)()) {
  const auto start = Clock::now();
  (store.*step)();
  return nanoseconds_since(start) / 1e6;
}

double time_restart(DurableStore& store) {
  store.crash();
  return milliseconds_of(store, &DurableStore::start);
}

double time_load(DurableStore& store) {
  store.crash();
  store.lose_memory();
  return milliseconds_of(store, &DurableStore::start);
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
void compare(Bench& bench, Rivals rivals, double (*measure)(DurableStore&)) {
  const std::span<const Key> keys = bench.workload().keys();
  std::vector<std::unique_ptr<DurableStore>> stores;
  stores.push_back(std::make_unique<LarderStore>(keys, "snapshot"));
  for (const std::string& program : bench.options().servers()) {
    if (rivals == Rivals::kWith) stores.push_back(std::make_unique<RedisStore>(program, keys));
  }
  for (const auto& store : stores) store->save();
  take_turns("ms", names_of(stores), bench.few_rounds(), [&](size_t index) {
    const double time = measure(*stores[index]);
    check_keys(*stores[index], keys);
    return time;
  });
}

// The others keep an append-only file.
std::vector<std::unique_ptr<DurableStore>> journalled_stores(Bench& bench,
                                                             std::span<const Key> keys,
                                                             const std::string& appendfsync) {
  const test::Flags sync = {"--appendfsync", appendfsync};
  std::vector<std::unique_ptr<DurableStore>> stores;
  stores.push_back(std::make_unique<LarderStore>(keys, "journal", 0, "allkeys-lru", sync));
  for (const std::string& program : bench.options().servers()) {
    stores.push_back(
        std::make_unique<RedisStore>(program, keys, RedisStore::kSocketOnly,
                                     test::Flags{"--appendonly", "yes", sync[0], sync[1]}));
  }
  return stores;
}

}  // namespace

void journal(Bench& bench) {
  const auto compare_writes = [&](const std::string& appendfsync, size_t writes,
                                  size_t (Server::*write)(std::span<const Key>)) {
    fmt::print("  {}\n", appendfsync);
    const auto stores = journalled_stores(bench, bench.workload().keys(), appendfsync);
    const std::vector<Key> trace = bench.workload().next_trace(writes);
    take_turns("ns each", names_of(stores), bench.options().rounds, [&](size_t index) {
      return nanoseconds_each(trace, std::bind_front(write, stores[index].get()));
    });
  };
  // Enough for the journal to be compacted in most rounds.
  compare_writes("everysec", bench.options().reads / 2 + 1, &Server::post_each);
  compare_writes("always", bench.options().reads / 2000 + 1, &Server::set_each);
}

void replay(Bench& bench) {
  const std::span<const Key> keys = bench.workload().keys();
  const auto stores = journalled_stores(bench, keys, "always");
  const std::vector<Key> trace = bench.workload().next_trace(keys.size() / 2 + 1);
  for (const auto& store : stores) {
    store->compact();
    store->post_each(trace);
  }
  take_turns("ms", names_of(stores), bench.few_rounds(), [&](size_t index) {
    const double time = time_load(*stores[index]);
    check_keys(*stores[index], keys);
    return time;
  });
}

void restart(Bench& bench) { compare(bench, Rivals::kWithout, time_restart); }

void busy_restart(Bench& bench) {
  const std::vector<Key> keys = keys_from(0, 10 * bench.options().keys);
  LarderStore store(keys, "snapshot");
  store.save();
  take_turns("ms", {"an idle host", "a busy host"}, bench.few_rounds(), [&](size_t index) {
    std::vector<test::Process> busy;
    if (index == 1) busy = start_busy_processes();
    const double time = time_restart(store);
    busy.clear();
    check_keys(store, keys);
    return time;
  });
}

void save(Bench& bench) {
  compare(bench, Rivals::kWith,
          [](DurableStore& store) { return milliseconds_of(store, &DurableStore::save); });
}

void load(Bench& bench) { compare(bench, Rivals::kWith, time_load); }

}  // namespace larder::bench::rows
