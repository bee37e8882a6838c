// A database with an upstream, which is a redis-server on loopback.
#include <fmt/format.h>

#include <fstream>
#include <stdexcept>
#include <thread>

#include "bench/redis_benchmark.hpp"
#include "bench/rows.hpp"

namespace larder::bench::rows {
namespace {

constexpr size_t kProcesses = 32;

std::string write_config(const test::Scratch& folder, const RedisStore& upstream,
                         std::string_view more) {
  std::string path = folder / "larder.toml";
  std::ofstream(path) << fmt::format("[[upstream]]\ndatabase = 0\nurl = 'redis://127.0.0.1:{}'\n{}",
                                     upstream.port(), more);
  return path;
}

// The upstream has every key, and Larder none yet.
struct Pair {
  explicit Pair(Bench& bench, std::string_view more_settings = {})
      : upstream(bench.options().redis, bench.workload().keys(), RedisStore::kLoopback),
        near(
            {}, "none", LarderStore::room_for(bench.options().keys), "allkeys-lru",
            {"--config", write_config(folder, upstream, more_settings), "--unixsocket", socket()}) {
    upstream.call("CONFIG", "SET", "tracking-table-max-keys", "0");
    const auto first = std::span(bench.workload().keys()).first(1);
    if (!test::wait_until([&] { return near.get_each(first) == 1; })) {
      throw std::runtime_error("larderd did not link to its upstream:\n" + near.daemon().log());
    }
  }

  std::string socket() const { return folder / "redis.sock"; }

  test::Scratch folder = test::Scratch::on_disk();
  RedisStore upstream;
  LarderStore near;
};

// In microseconds, from just before the write is sent.
double time_to_last_stale_read(Pair& pair, const Key& key) {
  Value value;
  larder_read read{key.data(), key.size(), value.data(), value.size(), 0, 0, LARDER_OK};
  const auto has_copy = [&] { return larder_try_read(pair.near.client(), &read) == LARDER_OK; };
  // The last invalidation of a popular key may still be on its way.
  const auto keeps_copy = [&] {
    pair.near.get_each({&key, 1});
    std::this_thread::sleep_for(std::chrono::milliseconds(1));  // both servers fall asleep
    return has_copy();
  };
  if (!test::wait_until(keeps_copy)) throw std::runtime_error("a fetch left no copy");

  const auto start = Clock::now();
  pair.upstream.send("SET", text_of(key), text_of(value_of(key)));
  pair.upstream.flush();
  while (has_copy()) {
    if (Clock::now() > start + test::kPatience) throw std::runtime_error("a copy stayed");
    std::this_thread::yield();  // three processes may have two cores
  }
  const double elapsed_us = nanoseconds_since(start) / 1000;
  pair.upstream.receive();
  return elapsed_us;
}

// Each process takes a share of the trace. With `write_every` 0, it only reads.
void replay(Server& store, std::span<const Key> trace, size_t write_every) {
  std::vector<test::Process> children;
  for (size_t number = 0; number < kProcesses; ++number) {
    children.push_back(test::Process::fork([&] {
      const size_t end = trace.size() * (number + 1) / kProcesses;
      for (size_t i = trace.size() * number / kProcesses; i < end; ++i) {
        const bool writes = write_every != 0 && i % write_every == 0;
        const auto key = trace.subspan(i, 1);
        if ((writes ? store.set_each(key) : store.get_each(key)) != 1) return 1;
      }
      return 0;
    }));
  }
  for (test::Process& child : children) {
    if (child.wait(10 * test::kPatience) != 0) throw std::runtime_error("a client failed");
  }
}

double calls_of(RedisStore& server, const std::string& command) {
  const std::string statistics = server.info("cmdstat_" + command);
  return statistics.empty() ? 0 : std::stod(statistics.substr(statistics.find('=') + 1));
}

}  // namespace

void near_get(Bench& bench) {
  Pair pair(bench);
  const std::vector<Key>& keys = bench.workload().keys();
  pair.near.get_batches(keys);
  const std::array stores = {&bench.larder(), &pair.near};
  for (LarderStore* store : stores) store->get_each(keys);  // takes the page faults

  const double fetched = calls_of(pair.upstream, "getrange");
  std::vector<Key> trace;
  size_t turns = 0;
  take_turns("ns each", {"a local database", "a near cache"}, bench.options().rounds,
             [&](size_t index) {
               if (turns++ % 2 == 0) trace = bench.workload().next_trace(bench.options().reads);
               return nanoseconds_each(trace, std::bind_front(&Store::get_each, stores[index]));
             });
  fmt::print("  Reads that were not hits: {}\n", calls_of(pair.upstream, "getrange") - fetched);
}

void near_forward(Bench& bench) {
  const Options& options = bench.options();
  Pair pair(bench, "mode = 'transparent'\n");
  constexpr size_t kKeys = 1000;
  const std::vector<std::string> set = {"-t", "SET"};
  const std::vector<std::string> script = {"EVAL", "return redis.call('incr', KEYS[1])", "1", "n"};
  const std::vector<std::string> ping = {"-t", "PING_MBULK"};
  const std::string direct = std::to_string(pair.upstream.port());
  const size_t few = options.reads / 100 + 32;

  // PING never leaves the daemon, so it is what a local round trip costs.
  const auto compare = [&](std::string_view name, const Traffic& traffic) {
    fmt::print("  {}, {} clients, -P {}\n", name, traffic.clients, traffic.depth);
    take_turns("ns each", {"through Larder", "direct", "PING to Larder"}, options.rounds,
               [&](size_t index) {
                 Traffic own = traffic;
                 if (index == 2) own.command = ping;
                 return nanoseconds_a_request(index == 1 ? direct : pair.socket(), own);
               });
  };
  compare("SET", {set, 1, few, kKeys, 1});
  compare("SET", {set, 32, 8 * few, kKeys, 1});
  compare("SET", {set, 1, 2 * few, kKeys});
  compare("EVAL", {script, 1, few, kKeys, 1});
  compare("GET", {{"-t", "GET"}, 1, 2 * few, kKeys});
  compare("GET", {{"-t", "GET"}, 32, 32 * few, kKeys});

  fmt::print("  A linked client's writes\n");
  take_turns("ns each", {"posted", "one by one", "direct, pipelined"}, options.rounds,
             [&](size_t index) {
               const std::vector<Key> keys = bench.workload().next_trace(few);
               return nanoseconds_each(keys, [&](std::span<const Key> some) {
                 return index == 0   ? pair.near.post_each(some)
                        : index == 1 ? pair.near.set_each(some)
                                     : pair.upstream.post_each(some);
               });
             });
}

void near_lag(Bench& bench) {
  Pair pair(bench);
  constexpr std::array kShares = {0.5, 0.99, 1.0};
  std::array<Samples, kShares.size()> figures;
  for (size_t round = 0; round < bench.options().rounds; ++round) {
    Samples times;
    for (const Key& key : bench.workload().next_trace(bench.options().watch_ms)) {
      times.push_back(time_to_last_stale_read(pair, key));
    }
    for (size_t i = 0; i < kShares.size(); ++i) figures[i].push_back(percentile(times, kShares[i]));
  }
  fmt::print("  {:<28}us: median (range)\n", "");
  for (size_t i = 0; i < kShares.size(); ++i) {
    fmt::print("  p{:<27}{}\n", 100 * kShares[i], summarise(figures[i], 0));
  }
}

void near_saved(Bench& bench) {
  Pair pair(bench);
  fmt::print("  {:<28}percent of {} requests that the upstream never saw: from empty, and on\n", "",
             bench.options().reads);
  for (const size_t write_every : {0, 100, 10}) {
    check(larder_clear(pair.near.client(), 0));
    fmt::print("  {:<28}",
               write_every == 0 ? "no writes" : fmt::format("1 in {} writes", write_every));
    for (size_t round = 0; round < bench.few_rounds(); ++round) {
      pair.upstream.call("CONFIG", "RESETSTAT");
      replay(pair.near, bench.workload().next_trace(bench.options().reads), write_every);
      const double seen = calls_of(pair.upstream, "getrange") + calls_of(pair.upstream, "set");
      fmt::print("{:8.1f}", 100 - 100 * seen / static_cast<double>(bench.options().reads));
    }
    fmt::print("\n");
  }
}

}  // namespace larder::bench::rows
