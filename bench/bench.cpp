#include "bench/bench.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "tests/support/interrupt.hpp"

namespace larder::bench {
namespace {

// A remote store gets one request for this many, which makes its round about as long.
constexpr size_t kRemoteShare = 100;

double nanoseconds_each(const Bench::Operation& operation, Store& store,
                        std::span<const Key> trace) {
  if (store.remote()) trace = trace.first(trace.size() / kRemoteShare + 1);
  test::throw_if_interrupted();
  const auto start = std::chrono::steady_clock::now();
  const size_t right = operation(store, trace);
  const std::chrono::duration<double, std::nano> elapsed = std::chrono::steady_clock::now() - start;
  if (right != trace.size()) {
    throw std::runtime_error(fmt::format("{}: {} of {} requests missed or gave a wrong value",
                                         store.name(), trace.size() - right, trace.size()));
  }
  return elapsed.count() / static_cast<double>(trace.size());
}

std::string summarise(Samples samples, int decimals) {
  std::ranges::sort(samples);
  const double median = (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
  return fmt::format("{1:8.{0}f} ({2:.{0}f} to {3:.{0}f})", decimals, median, samples.front(),
                     samples.back());
}

}  // namespace

Bench::Bench(Options options)
    : options_(std::move(options)),
      workload_(options_.keys),
      daemon_(larder_flags(options_.keys, "none")) {
  stores_.push_back(load_larder(daemon_, workload_.keys()));
}

std::span<const std::unique_ptr<Store>> Bench::stores() {
  if (stores_.size() == 1) {
    stores_.push_back(load_map(workload_.keys()));
    stores_.push_back(load_lmdb(workload_.keys()));
    stores_.push_back(load_redis(options_.redis, workload_.keys()));
    if (!options_.valkey.empty()) stores_.push_back(load_redis(options_.valkey, workload_.keys()));
  }
  return stores_;
}

void Bench::compare(const Operation& operation) {
  const auto all = stores();
  // An untimed pass takes the page faults.
  for (const auto& store : all) nanoseconds_each(operation, *store, workload_.keys());

  std::vector<Samples> times(all.size());
  for (size_t round = 0; round < options_.rounds; ++round) {
    const std::vector<Key> trace = workload_.next_trace(options_.reads);
    for (size_t turn = 0; turn < all.size(); ++turn) {
      const size_t index = (round + turn) % all.size();  // each store takes a turn at going first
      times[index].push_back(nanoseconds_each(operation, *all[index], trace));
    }
  }

  std::vector<std::string> names;
  for (const auto& store : all) names.push_back(store->name());
  print_times("ns each", names, times);
}

void print_times(std::string_view unit, std::span<const std::string> names,
                 std::span<const Samples> times) {
  constexpr std::string_view kLine = "  {:<22}{:<32}{}\n";
  fmt::print(kLine, "", fmt::format("{}: median (range)", unit),
             names.size() > 1 ? "time over Larder's" : "");
  for (size_t index = 0; index < names.size(); ++index) {
    Samples ratios(times[index].size());
    std::ranges::transform(times[index], times.front(), ratios.begin(), std::divides());
    fmt::print(kLine, names[index], summarise(times[index], 0),
               index == 0 ? "" : summarise(ratios, 2));
  }
}

}  // namespace larder::bench
