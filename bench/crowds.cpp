// Several processes at once.
#include <fmt/format.h>

#include <atomic>
#include <numeric>
#include <stdexcept>
#include <thread>

#include "bench/cpu.hpp"
#include "bench/rows.hpp"
#include "bench/shared.hpp"

namespace larder::bench::rows {
namespace {

constexpr size_t kCrowd = 32;

// What each process does over and over.
struct Job {
  size_t steps = 0;  // of computation
  size_t reads = 0;
  size_t writes = 0;

  size_t requests() const { return reads + writes; }
};

struct Scoreboard {
  std::atomic<size_t> ready;
  std::atomic<bool> started;
  std::atomic<bool> stopped;
  std::array<size_t, kCrowd> jobs;
};

// Goes round the trace from `position`, and counts its jobs.
size_t work(Server* store, std::span<const Key> trace, size_t position, const Job& job,
            const Scoreboard& board) {
  size_t jobs = 0;
  for (; !board.stopped; ++jobs, position += job.requests()) {
    compute(job.steps);
    if (store == nullptr) continue;
    if (position + job.requests() > trace.size()) position = 0;
    const auto keys = trace.subspan(position, job.requests());
    if (store->get_each(keys.first(job.reads)) != job.reads) {
      throw std::runtime_error("a read missed");
    }
    store->set_each(keys.last(job.writes));
  }
  return jobs;
}

// A child has none of its parent's page tables.
void take_page_faults(Server& store, std::span<const Key> keys) {
  const size_t step = store.remote() ? keys.size() : 16;
  for (size_t i = 0; i < keys.size(); i += step) store.get_each(keys.subspan(i, 1));
}

// Each process's thousands of jobs a second. Without a store, a job only computes.
Samples run_crowd(Bench& bench, Server* store, size_t processes, const Job& job) {
  const std::vector<Key> trace =
      bench.workload().next_trace(bench.options().reads + job.requests());
  const auto board = share_with_children<Scoreboard>();
  const std::string name = store != nullptr ? store->name() : "no cache";

  std::vector<test::Process> children;
  for (size_t number = 0; number < processes; ++number) {
    children.push_back(test::Process::fork([&] {
      if (store != nullptr) {
        store->reconnect();
        take_page_faults(*store, bench.workload().keys());
      }
      ++board->ready;
      while (!board->started) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      board->jobs[number] = work(store, trace, trace.size() * number / processes, job, *board);
      return 0;
    }));
  }
  if (!test::wait_until([&] { return board->ready == processes; }))
    throw std::runtime_error(name + ": a client did not start");
  const auto start = Clock::now();
  board->started = true;
  std::this_thread::sleep_for(bench.options().watch());
  board->stopped = true;
  const double elapsed_ms = nanoseconds_since(start) / 1e6;

  Samples rates;
  for (size_t number = 0; number < processes; ++number) {
    if (children[number].wait() != 0) throw std::runtime_error(name + ": a client failed");
    rates.push_back(static_cast<double>(board->jobs[number]) / elapsed_ms);
  }
  return rates;
}

double total(const Samples& rates) { return std::accumulate(rates.begin(), rates.end(), 0.0); }

}  // namespace

void readers(Bench& bench) {
  constexpr Job kJob{.reads = 10};
  take_turns("reads a ms", {"one process", "two"}, bench.options().rounds, [&](size_t index) {
    return kJob.reads * total(run_crowd(bench, &bench.larder(), index + 1, kJob));
  });
}

void crowd(Bench& bench) {
  constexpr Job kJob{.reads = 9, .writes = 1};
  const std::vector<Server*> stores = bench.servers();
  std::vector<Samples> shares(stores.size());
  take_turns("ns each, in all", names_of(stores), bench.options().rounds, [&](size_t index) {
    const Samples rates = run_crowd(bench, stores[index], kCrowd, kJob);
    shares[index].push_back(100 * std::ranges::min(rates) * kCrowd / total(rates));
    return 1e6 / total(rates) / static_cast<double>(kJob.requests());
  });
  fmt::print("  The slowest client's rate, in percent of the mean:\n");
  for (size_t index = 0; index < stores.size(); ++index) {
    fmt::print("  {:<28}{}\n", stores[index]->name(), summarise(shares[index], 0));
  }
}

void workers(Bench& bench) {
  constexpr size_t kWorkers = 8;
  const Job job{.steps = steps_taking(std::chrono::microseconds(500)), .reads = 20, .writes = 2};
  const std::array<Server*, 3> stores = {nullptr, &bench.larder(), &bench.rival()};
  const std::vector<std::string> names = {"no cache", stores[1]->name(), stores[2]->name()};
  const std::vector<Samples> rates =
      take_turns("requests a s", names, bench.options().rounds, [&](size_t index) {
        return 1000 * total(run_crowd(bench, stores.at(index), kWorkers, job));
      });
  fmt::print("  In percent of the rate with no cache:\n");
  for (size_t index = 1; index < names.size(); ++index) {
    const Samples shares = by_round(rates[index], rates.front(),
                                    [](double rate, double most) { return 100 * rate / most; });
    fmt::print("  {:<28}{}\n", names[index], summarise(shares, 1));
  }
}

}  // namespace larder::bench::rows
