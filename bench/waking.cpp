// Writes for which the server or the client has to be woken: on a busy host, or with gaps between.
#include <fmt/format.h>

#include <stdexcept>
#include <thread>

#include "bench/cpu.hpp"
#include "bench/latencies.hpp"
#include "bench/pacer.hpp"
#include "bench/rows.hpp"

namespace larder::bench::rows {
namespace {

using namespace std::chrono_literals;

// Goes round the trace for the length of a round, and gives the microseconds that each key took.
template <class Write>
double write_for_a_round(const Options& options, std::span<const Key> trace, Write write) {
  const auto start = Clock::now();
  size_t writes = 0;
  do {
    write(trace[writes++ % trace.size()]);
  } while (Clock::now() < start + options.watch());
  return nanoseconds_since(start) / 1000 / static_cast<double>(writes);
}

Figures write_at_pace(Bench& bench, Server& store, std::chrono::microseconds gap, bool posted) {
  const std::vector<Key> trace = bench.workload().next_trace(bench.options().watch() / gap + 1);
  LarderStore& larder = bench.larder();
  Latencies latencies;
  double actual_gap = 0;
  const double cpu = cpu_nanoseconds_for(store.pid(), [&] {
    Pacer pacer(gap, gap < 1ms ? Pacer::kSpinning : Pacer::kSleeping);
    actual_gap = write_for_a_round(bench.options(), trace, [&](const Key& key) {
      pacer.wait();
      if (posted) {
        latencies.time([&] { larder.post(key); });
      } else {
        latencies.time_sets(store, {&key, 1});
      }
    });
    if (posted) check(larder_sync(larder.client()));
  });
  return {cpu / 1000 / static_cast<double>(latencies.count()), latencies.percentile(0.5),
          actual_gap};
}

// Calls `write` for each of the keys, one a millisecond.
template <class Write>
void each_millisecond(std::span<const Key> keys, Write write) {
  Pacer pacer(1ms, Pacer::kSleeping);
  for (const Key& key : keys) {
    pacer.wait();
    write(key);
  }
}

// The keys are deleted first, so a read that hits has seen the post.
template <class Post>
void post_absent_keys(LarderStore& store, std::span<const Key> keys, Post post) {
  for (const Key& key : keys) check(larder_del(store.client(), key.data(), key.size()));
  each_millisecond(keys, post);
  check(larder_sync(store.client()));
  if (store.get_each(keys) != keys.size()) throw std::runtime_error("a post was lost");
}

// The calls are timed in a pass of their own, in which nobody reads.
void time_posts(LarderStore& store, std::span<const Key> keys, Latencies& calls, Latencies& seen) {
  post_absent_keys(store, keys, [&](const Key& key) { calls.time([&] { store.post(key); }); });
  post_absent_keys(store, keys, [&](const Key& key) {
    const auto give_up = Clock::now() + test::kPatience;
    seen.time([&] {
      store.post(key);
      while (store.get_each({&key, 1}) == 0) {
        if (Clock::now() > give_up) throw std::runtime_error("a post never became visible");
        std::this_thread::yield();  // The daemon may have been woken on this core.
      }
    });
  });
}

// The nearest thing to a post is a SET whose reply is read later. No client can see it sooner than
// a reply can arrive.
void time_sends(RedisStore& store, std::span<const Key> keys, Latencies& calls, Latencies& seen) {
  each_millisecond(keys, [&](const Key& key) {
    seen.time([&] {
      calls.time([&] {
        store.send_set(key, kTtl);
        store.flush();
      });
      store.receive();
    });
  });
}

}  // namespace

void busy_set(Bench& bench) {
  const Options& options = bench.options();
  const std::vector<Server*> stores = bench.servers();
  const std::vector<Key> trace = bench.workload().next_trace(options.reads);
  const std::vector<test::Process> busy = start_busy_processes();
  take_turns({"us each", "p50 in us", "p99 in us"}, names_of(stores), options.rounds,
             [&](size_t index) -> Figures {
               Latencies latencies;
               const double each = write_for_a_round(options, trace, [&](const Key& key) {
                 latencies.time_sets(*stores[index], {&key, 1});
               });
               return {each, latencies.percentile(0.5), latencies.percentile(0.99)};
             });
}

void paced(Bench& bench) {
  const std::array<Server*, 3> stores = {&bench.larder(), &bench.rival(), &bench.larder()};
  constexpr size_t kPosting = 2;
  std::vector<std::string> names = names_of(stores);
  names[kPosting] += ", posted";
  for (const auto gap : {20us, 100us, 1000us, 10'000us}) {
    fmt::print("  A write every {} us, or as soon as the last has returned\n", gap.count());
    take_turns({"server CPU us each", "caller's p50 in us", "actual gap in us"}, names,
               bench.few_rounds(), [&](size_t index) {
                 return write_at_pace(bench, *stores.at(index), gap, index == kPosting);
               });
  }
}

void paced_post(Bench& bench) {
  const Options& options = bench.options();
  const auto keys =
      std::span(bench.workload().keys()).first(std::min(options.keys, options.watch_ms));
  fmt::print("  The socket server's SET is sent without waiting, and is seen when it replies.\n");
  take_turns({"call p50 in us", "call p99 in us", "seen p50 in us", "seen p99 in us"},
             {bench.larder().name(), bench.rival().name()}, options.rounds,
             [&](size_t index) -> Figures {
               Latencies calls;
               Latencies seen;
               if (index == 0) {
                 time_posts(bench.larder(), keys, calls, seen);
               } else {
                 time_sends(bench.rival(), keys, calls, seen);
               }
               return {calls.percentile(0.5), calls.percentile(0.99), seen.percentile(0.5),
                       seen.percentile(0.99)};
             });
}

}  // namespace larder::bench::rows
