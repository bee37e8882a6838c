#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bench/store.hpp"

namespace larder::bench {

struct Options {
  size_t keys = 1'000'000;
  size_t reads = 2'000'000;  // in a round
  size_t rounds = 9;
  size_t idle_ms = 10'000;
  std::string redis = "redis-server";
  std::string valkey;  // empty: left out
};

// What the rows share: the workload, a loaded larderd, and rivals loaded when first needed.
class Bench {
 public:
  // Does its work on every key of the trace, and counts those that went right.
  using Operation = std::function<size_t(Store&, std::span<const Key>)>;

  explicit Bench(Options options);

  const Options& options() const { return options_; }
  const Workload& workload() const { return workload_; }
  test::Daemon& daemon() { return daemon_; }
  // Larder comes first.
  std::span<const std::unique_ptr<Store>> stores();

  // Times `operation` on every store in turn, round after round, and prints the medians. A ratio is
  // taken within each round, so that a machine whose speed drifts favours nobody.
  void compare(const Operation& operation);

 private:
  Options options_;
  Workload workload_;
  test::Daemon daemon_;
  std::vector<std::unique_ptr<Store>> stores_;
};

using Samples = std::vector<double>;  // one for each round

// A line for each store, Larder first.
void print_times(std::string_view unit, std::span<const std::string> names,
                 std::span<const Samples> times);

// One selectable measurement. The table is in rows.cpp.
struct Row {
  std::string_view name;
  std::string_view summary;
  void (*run)(Bench&);
};

std::span<const Row> rows();

}  // namespace larder::bench
