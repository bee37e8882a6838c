// Several processes at once.
#include <fmt/core.h>
#include <sys/mman.h>

#include <atomic>
#include <numeric>
#include <stdexcept>
#include <thread>

#include "bench/rows.hpp"

namespace larder::bench::rows {
namespace {

constexpr size_t kCrowd = 32;
constexpr size_t kStride = 10;  // requests; in a mixed load the last is a write

struct Scoreboard {
  std::atomic<size_t> ready;
  std::atomic<bool> started;
  std::atomic<bool> stopped;
  std::array<size_t, kCrowd> requests;
};

struct Unmap {
  void operator()(Scoreboard* board) const { munmap(board, sizeof *board); }
};

// Goes round the trace from `position`, and counts its requests.
size_t work(Server& store, std::span<const Key> trace, size_t position, size_t writes,
            const Scoreboard& board) {
  size_t requests = 0;
  for (; !board.stopped; requests += kStride, position += kStride) {
    if (position + kStride > trace.size()) position = 0;
    const auto keys = trace.subspan(position, kStride);
    if (store.get_each(keys.first(kStride - writes)) + store.set_each(keys.last(writes)) !=
        kStride) {
      throw std::runtime_error("a read missed");
    }
  }
  return requests;
}

// Each process's thousands of requests a second.
Samples run_crowd(Bench& bench, Server& store, size_t processes, size_t writes) {
  const std::vector<Key> trace = bench.workload().next_trace(bench.options().reads + kStride);
  void* page =
      mmap(nullptr, sizeof(Scoreboard), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) throw std::bad_alloc();
  const std::unique_ptr<Scoreboard, Unmap> board(new (page) Scoreboard());

  std::vector<test::Process> children;
  for (size_t number = 0; number < processes; ++number) {
    children.push_back(test::Process::fork([&] {
      store.reconnect();
      // A child has none of its parent's page tables.
      const std::span<const Key> keys = bench.workload().keys();
      const size_t step = store.remote() ? keys.size() : 16;
      for (size_t i = 0; i < keys.size(); i += step) store.get_each(keys.subspan(i, 1));
      ++board->ready;
      while (!board->started) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      board->requests[number] =
          work(store, trace, trace.size() * number / processes, writes, *board);
      return 0;
    }));
  }
  if (!test::wait_until([&] { return board->ready == processes; }))
    throw std::runtime_error(store.name() + ": a client did not start");
  const auto start = Clock::now();
  board->started = true;
  std::this_thread::sleep_for(std::chrono::milliseconds(bench.options().watch_ms));
  board->stopped = true;
  const double elapsed_ms = nanoseconds_since(start) / 1e6;

  Samples rates;
  for (size_t number = 0; number < processes; ++number) {
    if (children[number].wait() != 0) throw std::runtime_error(store.name() + ": a client failed");
    rates.push_back(static_cast<double>(board->requests[number]) / elapsed_ms);
  }
  return rates;
}

double total(const Samples& rates) { return std::accumulate(rates.begin(), rates.end(), 0.0); }

}  // namespace

void readers(Bench& bench) {
  take_turns("reads a ms", {"one process", "two"}, bench.options().rounds,
             [&](size_t index) { return total(run_crowd(bench, bench.larder(), index + 1, 0)); });
}

void crowd(Bench& bench) {
  const std::vector<Server*> stores = bench.servers();
  std::vector<Samples> shares(stores.size());
  take_turns("ns each, in all", names_of(stores), bench.options().rounds, [&](size_t index) {
    const Samples rates = run_crowd(bench, *stores[index], kCrowd, 1);
    shares[index].push_back(100 * std::ranges::min(rates) * kCrowd / total(rates));
    return 1e6 / total(rates);
  });
  fmt::print("  The slowest client's rate, in percent of the mean:\n");
  for (size_t index = 0; index < stores.size(); ++index) {
    fmt::print("  {:<28}{}\n", stores[index]->name(), summarise(shares[index], 0));
  }
}

}  // namespace larder::bench::rows
