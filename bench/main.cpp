#include <fmt/core.h>
#include <getopt.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <stdexcept>

#include "base/text.hpp"
#include "bench/bench.hpp"
#include "tests/support/interrupt.hpp"

namespace larder::bench {
namespace {

constexpr int kUsage = 2;

constexpr auto kLongOptions = std::to_array<option>({
    {"keys", required_argument, nullptr, 'k'},
    {"reads", required_argument, nullptr, 'n'},
    {"rounds", required_argument, nullptr, 'r'},
    {"idle-ms", required_argument, nullptr, 'i'},
    {"redis", required_argument, nullptr, 'R'},
    {"valkey", required_argument, nullptr, 'V'},
    {"help", no_argument, nullptr, 'h'},
    {},
});

void print_help() {
  const Options usual;
  fmt::print(R"(usage: larder-bench [OPTION]... [ROW]...

  --keys N       keys in each store ({})
  --reads N      requests in a round ({}); a server gets a hundredth of them
  --rounds N     ({}); restart, save and load stop at 3
  --idle-ms N    how long the idle row watches ({})
  --redis PATH   ({})
  --valkey PATH  (valkey-server, if it is on PATH)

Rows (all, unless some are named):
)",
             usual.keys, usual.reads, usual.rounds, usual.idle_ms, usual.redis);
  for (const Row& row : rows()) fmt::print("  {:<14} {}\n", row.name, row.summary);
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
  const std::span<const Row> all = rows();
  if (names.empty()) return {all.begin(), all.end()};
  std::vector<Row> selected;
  for (const std::string_view name : names) {
    const auto row = std::ranges::find(all, name, &Row::name);
    if (row == all.end()) throw std::runtime_error("no row " + quote(name) + "; see --help");
    selected.push_back(*row);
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
      case 'i': options.idle_ms = parse_count(optarg); break;
      case 'R': options.redis = optarg; break;
      case 'V': options.valkey = optarg; break;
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
