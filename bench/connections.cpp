// What a connection costs: to make, and to keep while it is idle.
#include <fmt/format.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <stdexcept>
#include <thread>

#include "bench/cpu.hpp"
#include "bench/rows.hpp"
#include "bench/shared.hpp"
#include "tests/support/interrupt.hpp"

namespace larder::bench::rows {
namespace {

void raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// The daemon learns of a hang-up a little later, and the connection that asks does not count.
void expect_clients(LarderStore& store, size_t expected) {
  size_t found = 0;
  const auto agrees = [&] {
    found = store.daemon().info_number("connected_clients") - 1;
    return found == expected;
  };
  if (!test::wait_until(agrees)) {
    throw std::runtime_error(fmt::format("larderd has {} clients, not {}", found, expected));
  }
}

size_t get_on_new_connections(Server& store, std::span<const Key> keys) {
  size_t hits = 0;
  for (const Key& key : keys) {
    store.reconnect();
    hits += store.get_each({&key, 1});
    store.disconnect();
  }
  return hits;
}

// These two start threads in turn, and give the microseconds for each. `task` must return true.
double time_passing_threads(size_t threads, const std::function<bool()>& task) {
  const auto run = [&] {
    size_t right = 0;
    for (size_t i = 0; i < threads; ++i) std::thread([&] { right += task() ? 1 : 0; }).join();
    return right;
  };
  return nanoseconds_each(threads, run) / 1000;
}

double time_staying_threads(size_t threads, const std::function<bool()>& task) {
  size_t right = 0;
  sem_t done;  // Unlike std::counting_semaphore, it sleeps without spinning first.
  sem_init(&done, 0, 0);
  std::mutex staying;
  std::vector<std::jthread> pool;
  // It is released before the pool is joined, even if a thread cannot be started.
  const std::lock_guard until_timed(staying);
  const auto run = [&] {
    while (pool.size() < threads) {
      pool.emplace_back([&] {
        right += task() ? 1 : 0;
        sem_post(&done);
        const std::lock_guard leave(staying);
      });
      while (sem_wait(&done) != 0) test::throw_if_interrupted();
    }
    return right;
  };
  return nanoseconds_each(threads, run) / 1000;
}

// Each client is a handle that has read `key`. They stay until the processes are destroyed.
std::vector<test::Process> start_idle_clients(LarderStore& store, size_t clients, const Key& key) {
  // A handle may map all that a segment could grow to, and a process's address space has a limit.
  constexpr size_t kMostInAProcess = 1000;
  const auto ready = share_with_children<std::atomic<size_t>>();
  std::vector<test::Process> children;
  for (size_t started = 0; started < clients;) {
    const size_t count = std::min(kMostInAProcess, clients - started);
    children.push_back(test::Process::fork([&]() -> int {
      std::vector<test::Handle> handles(count);
      for (test::Handle& handle : handles) {
        handle = store.daemon().connect();
        Value value;
        check(
            larder_get(handle.get(), key.data(), key.size(), value.data(), value.size(), nullptr));
      }
      *ready += count;
      for (;;) pause();
    }));
    started += count;
    if (!test::wait_until([&] { return *ready == started || !children.back().running(); }) ||
        *ready != started) {
      throw std::runtime_error("the idle clients did not connect:\n" + store.daemon().log());
    }
  }
  return children;
}

// The daemon's CPU time for each, in microseconds. Every key from `next_key` on must be new.
double time_evicting_writes(LarderStore& store, size_t& next_key, std::chrono::milliseconds round) {
  const size_t evicted = store.evicted();
  const size_t first_key = next_key;
  const double cpu = cpu_nanoseconds_for(store.pid(), [&] {
    const auto end = Clock::now() + round;
    do {
      store.set_each(keys_from(next_key, 16));
      next_key += 16;
    } while (Clock::now() < end);
  });
  const size_t writes = next_key - first_key;
  if (store.evicted() - evicted < writes / 2) throw std::runtime_error("the writes did not evict");
  return cpu / 1000 / static_cast<double>(writes);
}

}  // namespace

void open(Bench& bench) {
  // Between rows, the shared store's handle is the only one in this process. While it is open, the
  // library could spare a new handle some of its work.
  const std::vector<Server*> stores = bench.servers();
  for (Server* store : stores) store->disconnect();
  expect_clients(bench.larder(), 0);
  const std::vector<Key> trace = bench.workload().next_trace(bench.options().reads / 2000 + 1);
  take_turns("us each", names_of(stores), bench.options().rounds, [&](size_t index) {
    const auto run = [&] { return get_on_new_connections(*stores[index], trace); };
    return nanoseconds_each(trace.size(), run) / 1000;
  });
  for (Server* store : stores) store->reconnect();
}

void new_thread(Bench& bench) {
  raise_descriptor_limit();
  LarderStore& store = bench.larder();
  const size_t threads = bench.options().scaled(300, 10);
  const auto key = std::span(bench.workload().keys()).first(1);
  const std::array<std::function<bool()>, 2> tasks = {[] { return true; },
                                                      [&] { return store.get_each(key) == 1; }};
  for (const auto& scene : {std::pair("each exits before the next starts", &time_passing_threads),
                            {"all stay alive", time_staying_threads}}) {
    fmt::print("  {} threads; {}\n", threads, scene.first);
    const std::vector<Samples> times = take_turns(
        "us each", {"a bare thread", "with one read"}, bench.options().rounds, [&](size_t index) {
          // A new handle has nothing left over from the threads of the last turn.
          store.disconnect();
          store.reconnect();
          nanoseconds_each(key, std::bind_front(&Store::get_each, &store));
          expect_clients(store, 1);
          return scene.second(threads, tasks.at(index));
        });
    fmt::print("  {:<28}{}\n", "the read adds",
               summarise(by_round(times[1], times[0], std::minus()), 1));
  }
}

void idle_clients(Bench& bench) {
  raise_descriptor_limit();
  const Options& options = bench.options();
  const size_t clients = options.scaled(9000, 1);
  const size_t maxmemory = options.scaled(64 << 20, 2 << 20);
  std::array stores = {LarderStore({}, "none", maxmemory), LarderStore({}, "none", maxmemory)};
  std::array next_keys = {stores[0].fill(), stores[1].fill()};
  const std::vector<test::Process> idlers =
      start_idle_clients(stores[1], clients, key_of(next_keys[1] - 1));
  std::this_thread::sleep_for(3 * options.watch());
  take_turns("daemon CPU us each", {"no other clients", fmt::format("{} idle clients", clients)},
             options.rounds, [&](size_t index) {
               const double time =
                   time_evicting_writes(stores.at(index), next_keys.at(index), options.watch());
               expect_clients(stores.at(index), 1 + index * clients);
               return time;
             });
}

}  // namespace larder::bench::rows
