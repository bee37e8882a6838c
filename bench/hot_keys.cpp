// Reads of a few keys, where no cache miss hides the cost of the lookup or of the copy.
#include <fmt/format.h>

#include <stdexcept>

#include "bench/private_map.hpp"
#include "bench/rows.hpp"

namespace larder::bench::rows {
namespace {

// It is longer than the workload's keys, as most programs' are, and not a whole number of words.
using HotKey = std::array<char, 26>;

// Larder and the map, with the same keys. A value starts with its key, as in the workload.
class HotStores {
 public:
  HotStores(size_t keys, size_t value_size)
      : keys_(keys),
        buffer_(value_size, '\0'),
        larder_({}, "none", LarderStore::room_for(keys) + 2 * keys * value_size) {
    for (size_t number = 0; number < keys; ++number) {
      HotKey& key = keys_[number];
      fmt::format_to_n(key.data(), key.size(), "user:profile:{:013}", number);
      std::string value(text_of(key));
      value.resize(value_size, static_cast<char>('a' + number % 26));
      map_.set(text_of(key), value);
      larder_.set(text_of(key), value);
      // A timed read checks only the start of the value, so this one checks the whole.
      if (!read_larder(key) || buffer_ != value) throw std::runtime_error("a value was changed");
    }
  }

  void compare(size_t rounds, size_t reads) {
    std::mt19937_64 random;
    std::vector<HotKey> trace(reads);
    for (HotKey& key : trace) key = keys_[random() % keys_.size()];
    take_turns("ns each", {larder_.name(), PrivateMap::kName}, rounds, [&](size_t index) {
      return index == 0 ? time<&HotStores::read_larder>(trace) : time<&HotStores::read_map>(trace);
    });
  }

 private:
  bool read_larder(const HotKey& key) {
    size_t len = 0;
    return larder_get(larder_.client(), key.data(), key.size(), buffer_.data(), buffer_.size(),
                      &len) == LARDER_OK &&
           len == buffer_.size();
  }

  bool read_map(const HotKey& key) {
    const std::string* value = map_.find(text_of(key));
    if (value == nullptr || value->size() != buffer_.size()) return false;
    std::memcpy(buffer_.data(), value->data(), value->size());
    return true;
  }

  template <auto kRead>
  double time(std::span<const HotKey> trace) {
    return nanoseconds_each(trace.size(), [&] {
      size_t hits = 0;
      for (const HotKey& key : trace) {
        if ((this->*kRead)(key) && std::memcmp(buffer_.data(), key.data(), key.size()) == 0) ++hits;
      }
      return hits;
    });
  }

  std::vector<HotKey> keys_;
  std::string buffer_;
  LarderStore larder_;
  PrivateMap map_;
};

}  // namespace

void hot_get(Bench& bench) {
  HotStores(1024, sizeof(Value)).compare(bench.options().rounds, bench.options().reads);
}

void long_get(Bench& bench) {
  const Options& options = bench.options();
  for (const size_t keys : {options.scaled(64, 2), size_t{1}}) {
    fmt::print("  {}\n", keys == 1 ? "One key" : fmt::format("{} keys", keys));
    HotStores(keys, 500'000).compare(options.rounds, options.reads / 400 + 1);
  }
}

}  // namespace larder::bench::rows
