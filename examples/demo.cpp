// Starts a private larderd, and shows that processes share it, that keys expire, and that cold keys
// are evicted while hot ones stay. Exits with 1 if any of that does not happen.
#include <fmt/format.h>
#include <unistd.h>

#include <larder/testing.hpp>
#include <stdexcept>
#include <thread>

#include "tests/support/process.hpp"

namespace {

using namespace std::chrono_literals;
using larder::Client;
using larder::test::Process;
using std::chrono::steady_clock;

constexpr int kWorkers = 4;
constexpr int kMaxmemoryMib = 8;

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

void require(const larder::Status& status) {
  if (!status) throw std::runtime_error(status.message());
}

template <class Predicate>
void await(const std::string& what, Predicate done) {
  require(larder::test::wait_until(done), "gave up waiting for " + what);
}

// Runs work(0), work(1), ... in forked processes, which go on using the parent's Client.
void in_workers(const std::function<void(int)>& work) {
  std::vector<Process> workers;
  workers.reserve(kWorkers);
  for (int worker = 0; worker < kWorkers; ++worker) {
    workers.push_back(Process::fork([&] {
      work(worker);
      return 0;
    }));
  }
  for (Process& worker : workers) {
    await("a worker", [&] { return !worker.running(); });
    require(worker.wait() == 0, "a worker failed");
  }
}

std::string key(std::string_view kind, int number) { return fmt::format("{}:{}", kind, number); }

int64_t info_number(const Client& cache, const std::string& field) {
  const auto info = cache.info();
  require(info);
  const size_t line = info->find('\n' + field + ':');
  require(line != std::string::npos, "INFO has no field " + field);
  return std::stoll(info->substr(line + field.size() + 2));
}

int count_present(const Client& cache, std::string_view kind, int first, int count) {
  int present = 0;
  for (int i = first; i < first + count; ++i) {
    const larder::Status status = cache.exists(key(kind, i));
    if (!status.miss()) require(status);
    if (status) ++present;
  }
  return present;
}

void show_sharing(const Client& cache) {
  constexpr int kEach = 2000;
  constexpr int kAll = kEach * kWorkers;
  fmt::print("\n1. Processes share one cache\n");
  in_workers([&](int worker) {
    for (int i = worker; i < kAll; i += kWorkers) {
      require(cache.set(key("square", i), std::to_string(i * i)));
      require(cache.incr("written"));
    }
    await("the other workers", [&] { return *cache.get("written") == std::to_string(kAll); });

    int right = 0;
    std::string value;
    for (int i = 0; i < kAll; ++i) {
      if (i % kWorkers == worker) continue;
      require(cache.get(key("square", i), value));
      if (value == std::to_string(i * i)) ++right;
    }
    fmt::print("   process {} wrote {} keys, and read the {} that the others wrote\n", getpid(),
               kEach, right);
    require(right == kAll - kEach, "a value was not what another worker wrote");
  });
  fmt::print("   one counter, raised by all of them at once, stands at {}\n",
             *cache.get("written"));
}

void show_expiry(const Client& cache) {
  constexpr int kSessions = 2000;
  fmt::print("\n2. Keys expire\n");
  require(cache.clear());
  require(cache.set("lasting", "no TTL"));
  const auto start = steady_clock::now();
  const auto report = [&](std::string_view event) {
    const std::chrono::duration<double> elapsed = steady_clock::now() - start;
    fmt::print("   {:.2f} s: {}; keys in the cache: {}\n", elapsed.count(), event, *cache.size());
  };

  in_workers([&](int worker) {
    for (int i = worker; i < kSessions; i += kWorkers) {
      require(cache.set(key("session", i), "signed in", 1s));
    }
  });
  report(fmt::format("wrote {} keys with a TTL of 1 s, and one with none", kSessions));

  await("the keys to expire", [&] { return cache.size().value_or(kSessions) <= 1; });
  const int64_t expired = info_number(cache, "expired_keys");
  report(fmt::format("the daemon has reclaimed {}, though nobody read them", expired));
  require(expired == kSessions && count_present(cache, "session", 0, kSessions) == 0,
          "not every key expired");
  require(cache.exists("lasting").ok(), "the key without a TTL went too");
}

void show_eviction(const Client& cache) {
  constexpr int kHot = 100;
  constexpr int kCold = 4 * kMaxmemoryMib * 1024;
  constexpr int kQuarter = kCold / 4;
  const std::string kibibyte(1024, 'x');
  fmt::print("\n3. Cold keys are evicted, and hot ones stay\n");
  require(cache.clear());
  for (int i = 0; i < kHot; ++i) require(cache.set(key("hot", i), kibibyte));

  in_workers([&](int worker) {
    std::string value;
    for (int i = worker; i < kCold; i += kWorkers) {
      require(cache.set(key("cold", i), kibibyte));
      const int hot = i / kWorkers % kHot;
      const larder::Status read = cache.get(key("hot", hot), value);
      if (!read.miss()) require(read);
      if (hot == 0) std::this_thread::sleep_for(15ms);  // spreads the keys' ages over a second
    }
  });

  const int hot = count_present(cache, "hot", 0, kHot);
  const int oldest = count_present(cache, "cold", 0, kQuarter);
  const int newest = count_present(cache, "cold", kCold - kQuarter, kQuarter);
  const int64_t evicted = info_number(cache, "evicted_keys");
  const int64_t used = info_number(cache, "used_memory");
  fmt::print("   wrote {} MiB into {} MiB: {} keys were evicted, and {:.1f} MiB is in use\n",
             kCold / 1024, kMaxmemoryMib, evicted, static_cast<double>(used) / (1 << 20));
  fmt::print("   written first, read often:  {:4} of {:4} are left\n", hot, kHot);
  fmt::print("   written early, never read:  {:4} of {:4}\n", oldest, kQuarter);
  fmt::print("   written last, never read:   {:4} of {:4}\n", newest, kQuarter);
  require(evicted > 0 && used <= kMaxmemoryMib << 20, "maxmemory did not hold");
  // LRU is sampled, so neither side is exact.
  require(hot >= kHot * 95 / 100, "hot keys were evicted");
  require(oldest < newest / 4, "the oldest keys did not go first");
}

void run(const std::string& larderd) {
  const std::string maxmemory = fmt::format("{}mb", kMaxmemoryMib);
  const auto daemon = larder::TestDaemon::start(
      {"--maxmemory", maxmemory, "--maxmemory-policy", "allkeys-lru"}, larderd);
  require(daemon);
  fmt::print("Started larderd (process {}) with maxmemory {} and allkeys-lru.\n", daemon->pid(),
             maxmemory);

  show_sharing(daemon->client());
  show_expiry(daemon->client());
  show_eviction(daemon->client());
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 || argv[1][0] == '-') {
    std::fputs("usage: larder-demo PATH_TO_LARDERD\n", stderr);
    return 2;
  }
  run(argv[1]);
  fmt::print("\nAll three held. The daemon has stopped.\n");
} catch (const std::exception& error) {
  std::fprintf(stderr, "larder-demo: %s\n", error.what());
  return 1;
}
