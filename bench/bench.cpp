#include "bench/bench.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "tests/support/interrupt.hpp"

namespace larder::bench {
namespace {

void print_table(std::string_view unit, const std::vector<std::string>& names,
                 const std::vector<Samples>& figures) {
  print_columns("", fmt::format("{}: median (range)", unit),
                names.size() > 1 ? "as a multiple of the first row" : "");
  for (size_t index = 0; index < names.size(); ++index) {
    const Samples ratios = by_round(figures[index], figures.front(), std::divides());
    print_columns(names[index], summarise(figures[index], figures[index][0] < 100 ? 1 : 0),
                  index == 0 ? "" : summarise(ratios, 2));
  }
}

}  // namespace

size_t Options::scaled(size_t full, size_t least) const {
  return std::clamp(full * keys / Options().keys, least, full);
}

std::vector<std::string> Options::servers() const {
  if (valkey.empty()) return {redis};
  return {redis, valkey};
}

LarderStore& Bench::larder() { return larder_ ? *larder_ : larder_.emplace(workload_.keys()); }

Store& Bench::map() {
  if (!map_) map_ = load_map(workload_.keys());
  return *map_;
}

std::vector<Server*> Bench::servers() {
  if (rivals_.empty()) {
    for (const std::string& program : options_.servers()) {
      rivals_.push_back(std::make_unique<RedisStore>(program, workload_.keys()));
    }
  }
  std::vector<Server*> all = {&larder()};
  for (const auto& rival : rivals_) all.push_back(rival.get());
  return all;
}

RedisStore& Bench::rival() {
  servers();
  return *rivals_.back();
}

std::vector<Store*> Bench::stores() {
  if (!lmdb_) lmdb_ = load_lmdb(workload_.keys());
  const std::vector<Server*> remote = servers();
  std::vector<Store*> all = {&larder(), &map(), lmdb_.get()};
  all.insert(all.end(), remote.begin() + 1, remote.end());
  return all;
}

double nanoseconds_each(size_t requests, const std::function<size_t()>& operation) {
  const auto start = Clock::now();
  const size_t right = operation();
  const double elapsed = nanoseconds_since(start);
  if (right != requests) {
    throw std::runtime_error(
        fmt::format("{} of {} requests missed or gave a wrong value", requests - right, requests));
  }
  return elapsed / static_cast<double>(requests);
}

double nanoseconds_each(std::span<const Key> trace,
                        const std::function<size_t(std::span<const Key>)>& operation) {
  return nanoseconds_each(trace.size(), [&] { return operation(trace); });
}

double percentile(Samples& samples, double share) {
  std::ranges::sort(samples);
  return samples[static_cast<size_t>(share * static_cast<double>(samples.size() - 1))];
}

double median(Samples samples) {
  std::ranges::sort(samples);
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

std::string ratio_of_medians(const Samples& over, const Samples& under) {
  const auto [least, most] = std::ranges::minmax(by_round(over, under, std::divides()));
  return fmt::format("{:.2f} ({:.2f} to {:.2f})", median(over) / median(under), least, most);
}

std::string summarise(Samples samples, int decimals) {
  std::ranges::sort(samples);
  return fmt::format("{1:8.{0}f} ({2:.{0}f} to {3:.{0}f})", decimals, median(samples),
                     samples.front(), samples.back());
}

void print_columns(std::string_view name, std::string_view first, std::string_view second) {
  fmt::print("  {:<28}{:<36}{}\n", name, first, second);
}

std::vector<std::vector<Samples>> measure_in_turns(size_t contenders, size_t rounds,
                                                   const std::function<Figures(size_t)>& measure) {
  std::vector<std::vector<Samples>> tables;
  for (size_t round = 0; round < rounds; ++round) {
    for (size_t turn = 0; turn < contenders; ++turn) {
      const size_t index = (round + turn) % contenders;  // each takes a turn at going first
      test::throw_if_interrupted();
      const Figures figures = measure(index);
      tables.resize(figures.size(), std::vector<Samples>(contenders));
      for (size_t unit = 0; unit < figures.size(); ++unit) {
        tables[unit][index].push_back(figures[unit]);
      }
    }
  }
  return tables;
}

std::vector<Samples> take_turns(std::string_view unit, const std::vector<std::string>& names,
                                size_t rounds, const std::function<double(size_t)>& measure) {
  const auto tables =
      measure_in_turns(names.size(), rounds, [&](size_t index) { return Figures{measure(index)}; });
  print_table(unit, names, tables.front());
  return tables.front();
}

void take_turns(std::initializer_list<std::string_view> units,
                const std::vector<std::string>& names, size_t rounds,
                const std::function<Figures(size_t)>& measure) {
  const auto tables = measure_in_turns(names.size(), rounds, measure);
  size_t table = 0;
  for (const std::string_view unit : units) print_table(unit, names, tables.at(table++));
}

}  // namespace larder::bench
