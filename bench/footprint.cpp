// What the cache takes from its host.
#include <fmt/format.h>

#include <stdexcept>
#include <thread>

#include "bench/cpu.hpp"
#include "bench/rows.hpp"
#include "tests/support/interrupt.hpp"

namespace larder::bench::rows {

void memory(Bench& bench) {
  const std::vector<Store*> stores = bench.stores();
  take_turns("bytes a key", names_of(stores), 1, [&](size_t index) {
    return static_cast<double>(stores[index]->memory()) /
               static_cast<double>(bench.options().keys) -
           sizeof(Key) - sizeof(Value);
  });
}

void shift(Bench& bench) {
  const size_t maxmemory = std::max<size_t>(bench.options().keys * 256, 8 << 20);
  const auto percent = [&](auto bytes) {
    return 100 * static_cast<double>(bytes) / static_cast<double>(maxmemory);
  };
  LarderStore store({}, "none", maxmemory);
  fmt::print("  {:>8}{:>10}{:>22}{:>22}\n", "values", "refused", "segment / maxmemory",
             "payload / maxmemory");
  size_t next_key = 0;
  for (const size_t size : {100, 1000, 5000, 50'000, 500'000, 50'000, 5000, 1000, 100}) {
    test::throw_if_interrupted();
    const std::string value(size, 'v');
    const size_t first_key = next_key;
    size_t refused = 0;
    for (size_t written = 0; written < 2 * maxmemory; written += size + sizeof(Key)) {
      const Key key = key_of(next_key++);
      refused += larder_set(store.client(), key.data(), key.size(), value.data(), size,
                            kTtl.count()) != LARDER_OK;
    }
    // Only this size's keys count, so whatever lingers from before lowers the figure.
    size_t payload = 0;
    for (const Key& key : keys_from(first_key, next_key - first_key)) {
      if (larder_exists(store.client(), key.data(), key.size()) == LARDER_OK)
        payload += size + key.size();
    }
    fmt::print("  {:>8}{:>10}{:>21.1f}%{:>21.1f}%\n", size, refused,
               percent(store.daemon().info_number("segment_size")), percent(payload));
  }
}

void idle(Bench& bench) {
  test::Process& daemon = bench.larder().daemon().process();
  const auto round = bench.options().watch();
  std::this_thread::sleep_for(round);  // lets it finish what it was doing
  Samples percents;
  while (percents.size() < bench.options().rounds) {
    test::throw_if_interrupted();
    const auto start = Clock::now();
    const double before = cpu_nanoseconds(daemon.pid());
    std::this_thread::sleep_for(round);
    percents.push_back(100 * (cpu_nanoseconds(daemon.pid()) - before) / nanoseconds_since(start));
  }
  if (!daemon.running())
    throw std::runtime_error("larderd died:\n" + bench.larder().daemon().log());
  fmt::print("  percent of a core: {}\n", summarise(percents, 3));
}

}  // namespace larder::bench::rows
