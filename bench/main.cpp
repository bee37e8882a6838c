#include <fmt/format.h>
#include <getopt.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <stdexcept>

#include "base/text.hpp"
#include "bench/rows.hpp"
#include "tests/support/interrupt.hpp"

namespace larder::bench {
namespace {

constexpr int kUsage = 2;

constexpr auto kLongOptions = std::to_array<option>({
    {"keys", required_argument, nullptr, 'k'},
    {"reads", required_argument, nullptr, 'n'},
    {"rounds", required_argument, nullptr, 'r'},
    {"watch-ms", required_argument, nullptr, 'w'},
    {"trace", required_argument, nullptr, 't'},
    {"redis", required_argument, nullptr, 'R'},
    {"valkey", required_argument, nullptr, 'V'},
    {"baseline", required_argument, nullptr, 'B'},
    {"help", no_argument, nullptr, 'h'},
    {},
});

struct Row {
  std::string_view name;
  std::string_view summary;
  void (*run)(Bench&);
};

constexpr auto kRows = std::to_array<Row>({
    {"memory", "what a key takes beyond its own bytes and its value's", rows::memory},
    {"get", "look up one key, check its deadline and copy its value out", rows::get},
    {"get-many", "the same, 32 keys to a call", rows::get_many},
    {"hot-get", "get, among 1,024 keys of 26 bytes", rows::hot_get},
    {"long-get", "get, with values of 500 KB", rows::long_get},
    {"open", "connect, get one key and disconnect, with no other connection open", rows::open},
    {"new-thread", "a new thread's first read, on a handle that is open", rows::new_thread},
    {"readers", "processes that only read", rows::readers},
    {"set", "write one key, and wait for the answer", rows::set},
    {"post", "post writes, or pipeline them by 100, until all are applied", rows::post},
    {"crowd", "32 processes, with nine reads to each acknowledged write", rows::crowd},
    {"workers", "8 processes; a request is 500 us of computing, 20 reads and 2 writes",
     rows::workers},
    {"busy-set", "set, beside four CPU-bound processes", rows::busy_set},
    {"paced", "the server's CPU time for each write, when writes come at intervals", rows::paced},
    {"paced-post", "a post every millisecond: the call, and the time until a read sees it",
     rows::paced_post},
    {"resp", "redis-benchmark's GET and SET, from 50 clients over a Unix socket", rows::resp},
    {"resp-script", "the same clients run a rate limiter's script with EVALSHA", rows::resp_script},
    {"collections-write", "HSET, SADD, ZADD, RPUSH and LPUSH, each paired with a removal",
     rows::collections_write},
    {"collections-busy", "the same, beside four CPU-bound processes", rows::collections_busy},
    {"collections-memory", "what a member takes, in small collections and in a large one",
     rows::collections_memory},
    {"collections-get", "a local read of a field of a 10-field hash, beside get",
     rows::collections_get},
    {"due", "one key in a hundred expires unread: the share gone a round later", rows::due},
    {"stalls", "acknowledged writes during background work", rows::stalls},
    {"holds", "a small write every 200 us, while another client makes one heavy request",
     rows::holds},
    {"shift", "twice maxmemory in values of each size in turn", rows::shift},
    {"scale", "get, with ten times the keys", rows::scale},
    {"misses", "miss ratios, beside exact LRU's with as many keys", rows::misses},
    {"near-get", "get, when it hits in a database that has an upstream", rows::near_get},
    {"near-forward", "Redis clients and posts, through a near cache and past it",
     rows::near_forward},
    {"near-lag", "from a write upstream to the last stale read here", rows::near_lag},
    {"near-saved", "what 32 processes spare their upstream", rows::near_saved},
    {"idle", "larderd's CPU time, holding every key, with one silent client", rows::idle},
    {"idle-clients", "acknowledged writes that evict, beside clients that are connected and silent",
     rows::idle_clients},
    {"restart", "after SIGKILL, from a new larderd's start to an acknowledged write",
     rows::restart},
    {"busy-restart", "restart, with ten times the keys; a busy host has four CPU-bound processes",
     rows::busy_restart},
    {"save", "write every key to disk, durably: a snapshot, or SAVE's RDB file", rows::save},
    {"load", "with only that file left, from the start to an acknowledged write", rows::load},
    {"journal", "post with a journal synced each second, and set with one synced always",
     rows::journal},
    {"replay", "load, from a snapshot and a journal of half as many writes", rows::replay},
});

void print_help() {
  const Options usual;
  fmt::print(R"(usage: larder-bench [OPTION]... [ROW]...

  --keys N         keys in each store, or members of a large collection ({})
  --reads N        requests in a round ({}); a slow store gets fewer
  --rounds N       ({}); rows that take seconds stop at 3, and collections' writes at 5
  --watch-ms N     the length of a round that goes by the clock ({})
  --trace FILE     for misses, one key a line; may be repeated
  --redis PATH     ({})
  --valkey PATH    (valkey-server, if it is on PATH)
  --baseline PATH  for resp and resp-script, another larderd to compare this build's with

Rows (all, unless some are named; "collections" names the four that start with it):
)",
             usual.keys, usual.reads, usual.rounds, usual.watch_ms, usual.redis);
  for (const Row& row : kRows) fmt::print("  {:<18} {}\n", row.name, row.summary);
}

size_t parse_count(std::string_view text) {
  constexpr int64_t kMost = 100'000'000;
  const int64_t count = parse_integer(text).value_or(0);
  if (count < 1 || count > kMost) {
    throw std::runtime_error(fmt::format("{} is not a number from 1 to {}", quote(text), kMost));
  }
  return static_cast<size_t>(count);
}

// Empty if it is not there.
std::string find_on_path(const std::string& program) {
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::string candidate = fmt::format("{}/{}", folder, program);
    if (access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  return "";
}

std::vector<Row> select_rows(std::span<char*> names) {
  const std::span<const Row> all = kRows;
  if (names.empty()) return {all.begin(), all.end()};
  std::vector<Row> selected;
  for (const std::string_view name : names) {
    const size_t before = selected.size();
    std::ranges::copy_if(all, std::back_inserter(selected), [&](const Row& row) {
      return name == "collections" ? row.name.starts_with(name) : row.name == name;
    });
    if (selected.size() == before)
      throw std::runtime_error("no row " + quote(name) + "; see --help");
  }
  return selected;
}

int run(int argc, char** argv) {
  Options options;
  options.valkey = find_on_path("valkey-server");
  for (int flag = 0; (flag = getopt_long(argc, argv, "h", kLongOptions.data(), nullptr)) != -1;) {
    switch (flag) {
      case 'k': options.keys = parse_count(optarg); break;
      case 'n': options.reads = parse_count(optarg); break;
      case 'r': options.rounds = parse_count(optarg); break;
      case 'w': options.watch_ms = parse_count(optarg); break;
      case 't': options.traces.emplace_back(optarg); break;
      case 'R': options.redis = optarg; break;
      case 'V': options.valkey = optarg; break;
      case 'B': options.baseline = optarg; break;
      case 'h': print_help(); return 0;
      default: return kUsage;
    }
  }
  const std::vector<Row> selected = select_rows({argv + optind, argv + argc});

  fmt::print("{} keys of {} bytes, {}-byte values with TTLs, Zipf {}, allkeys-lru; {} rounds\n",
             options.keys, sizeof(Key), sizeof(Value), kZipfExponent, options.rounds);
  Bench bench(options);
  for (const Row& row : selected) {
    fmt::print("\n{}: {}\n", row.name, row.summary);
    std::fflush(stdout);
    row.run(bench);
  }
  return 0;
}

}  // namespace
}  // namespace larder::bench

int main(int argc, char** argv) {
  return larder::test::run_interruptible([&] { return larder::bench::run(argc, argv); });
}
