// Miss ratios on traces, replayed at full speed. Every value has one size, the cache starts empty,
// and every miss inserts.
#include <fmt/format.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <list>
#include <numeric>
#include <stdexcept>
#include <unordered_map>

#include "bench/rows.hpp"
#include "tests/support/interrupt.hpp"

namespace larder::bench::rows {
namespace {

struct Trace {
  std::string name;
  std::vector<uint32_t> requests;  // keys, numbered from 0
  size_t keys = 0;

  template <class Iterator>
  Trace(std::string trace_name, Iterator word, Iterator end) : name(std::move(trace_name)) {
    std::unordered_map<std::string, uint32_t> numbers;
    for (; word != end; ++word) {
      requests.push_back(
          numbers.emplace(std::string(word->begin(), word->end()), numbers.size()).first->second);
    }
    keys = numbers.size();
    if (keys < 100) throw std::runtime_error(name + " is unreadable, or has under 100 keys");
  }
};

struct Outcome {
  size_t misses = 0;
  size_t resident = 0;
};

size_t exact_lru_misses(const Trace& trace, size_t capacity) {
  std::list<uint32_t> order;
  std::vector<std::list<uint32_t>::iterator> places(trace.keys, order.end());
  size_t misses = 0;
  for (const uint32_t key : trace.requests) {
    if (places[key] != order.end()) {
      order.splice(order.begin(), order, places[key]);
      continue;
    }
    ++misses;
    places[key] = order.insert(order.begin(), key);
    if (order.size() <= capacity) continue;
    places[order.back()] = order.end();
    order.pop_back();
  }
  return misses;
}

// Large enough that a server's fixed costs and buffers matter little.
std::string value_for(size_t capacity) {
  return std::string(std::max<size_t>((4 << 20) / capacity, 200), 'v');
}

// Both replays set maxmemory to what `capacity` keys turn out to take.
Outcome replay_in_larder(const Trace& trace, size_t capacity, const std::string& policy) {
  std::string value = value_for(capacity);
  LarderStore store({}, "none", 2 * capacity * value.size() + (1 << 20), policy);
  const auto insert = [&](const Key& key) {
    check(larder_set(store.client(), key.data(), key.size(), value.data(), value.size(),
                     LARDER_NO_TTL));
  };
  std::ranges::for_each(keys_from(trace.keys, capacity), insert);
  const std::string maxmemory = store.daemon().info("used_memory");
  check(larder_clear_all(store.client(), 0));
  check(larder_config_set(store.client(), "maxmemory", maxmemory.c_str()));

  const std::vector<Key> keys = keys_from(0, trace.keys);
  Outcome outcome;
  for (const uint32_t number : trace.requests) {
    const Key& key = keys[number];
    if (larder_get(store.client(), key.data(), key.size(), value.data(), value.size(), nullptr) !=
        LARDER_OK) {
      ++outcome.misses;
      insert(key);
    }
  }
  outcome.resident = store.size();
  return outcome;
}

Outcome replay_in_redis(const Trace& trace, size_t capacity, const std::string& program,
                        const std::string& policy) {
  constexpr size_t kPipeline = 16;
  const std::string value = value_for(capacity);
  RedisStore store(program, {});
  // SET NX is an access if the key is there, and an insert if it is not.
  const auto request_all = [&](std::span<const uint32_t> numbers) {
    size_t misses = 0;
    for (size_t count = 0; !numbers.empty(); numbers = numbers.subspan(count)) {
      count = std::min(kPipeline, numbers.size());
      for (const uint32_t number : numbers.first(count))
        store.send("SET", text_of(key_of(number)), value, "NX");
      for (size_t i = 0; i < count; ++i) misses += store.receive()->type != REDIS_REPLY_NIL;
    }
    return misses;
  };
  std::vector<uint32_t> distinct(capacity);
  std::iota(distinct.begin(), distinct.end(), 0);
  request_all(distinct);
  const std::string maxmemory = store.info("used_memory");
  store.call("FLUSHALL");
  store.call("CONFIG", "SET", "maxmemory", maxmemory, "maxmemory-policy", policy);
  const size_t misses = request_all(trace.requests);
  return {misses, static_cast<size_t>(store.call("DBSIZE")->integer)};
}

void compare_policies(const Options& options, const Trace& trace, size_t percent) {
  const size_t capacity = trace.keys * percent / 100;
  fmt::print("  {}, room for {}% of {} keys\n", trace.name, percent, trace.keys);
  const auto report = [&](std::string_view store, std::string_view policy, Outcome outcome) {
    test::throw_if_interrupted();
    const auto missed = static_cast<double>(outcome.misses);
    const auto exact = static_cast<double>(exact_lru_misses(trace, outcome.resident));
    const auto requests = static_cast<double>(trace.requests.size());
    fmt::print("    {:<15}{:<16}{:>8} keys{:>8.2f}% missed; exact LRU{:>7.2f}%; {:+.1f}% misses\n",
               store, policy, outcome.resident, 100 * missed / requests, 100 * exact / requests,
               100 * (missed - exact) / exact);
  };
  for (const char* policy : {"allkeys-lru", "allkeys-lfu", "allkeys-s3fifo"}) {
    report("Larder", policy, replay_in_larder(trace, capacity, policy));
  }
  // A server takes long, so only the newer one runs, and only at the larger size.
  if (percent < 10) return;
  const std::filesystem::path program = options.servers().back();
  for (const char* policy : {"allkeys-lru", "allkeys-lfu"}) {
    report(program.filename().string(), policy, replay_in_redis(trace, capacity, program, policy));
  }
}

}  // namespace

void misses(Bench& bench) {
  const Options& options = bench.options();
  if (options.traces.empty()) {
    const std::vector<Key> keys = bench.workload().next_trace(options.reads);
    return compare_policies(options, {"the workload", keys.begin(), keys.end()}, 10);
  }
  for (const std::filesystem::path path : options.traces) {
    std::ifstream file(path);
    const Trace trace(path.stem(), std::istream_iterator<std::string>(file), {});
    for (const size_t percent : {1, 10}) compare_policies(options, trace, percent);
  }
}

}  // namespace larder::bench::rows
