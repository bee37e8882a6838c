// What the fuzz targets share: libFuzzer's entry points, and a small cache to feed.
#pragma once

#include <cstring>
#include <string>
#include <vector>

#include "daemon/commands/commands.hpp"
#include "shm/mapping.hpp"

namespace larder::fuzz {

// Each target defines these two. Given --seeds=FOLDER, it writes its seeds there before it starts.
std::vector<std::string> seeds();
void run(std::string_view input);

inline constexpr int64_t kNow = 1'700'000'000'000;

// Aborts, which is how libFuzzer hears of a fault.
void require(bool holds, std::string_view otherwise);
inline void require(const Result<>& result) {
  if (!result) require(false, result.error().message);
}

// Takes a T off the front of `input`, with zeros for what is missing.
template <class T>
T take(std::string_view& input) {
  std::array<char, sizeof(T)> bytes{};
  input.remove_prefix(input.copy(bytes.data(), bytes.size()));
  return std::bit_cast<T>(bytes);
}

shm::Mapping zeroed_memory(size_t size);

// An empty cache with the least maxmemory.
class Cache final : private store::Backing, private store::Clock, private commands::Administration {
 public:
  // Any number chooses some policy.
  explicit Cache(unsigned policy);

  config::Settings& settings() { return settings_; }
  commands::Engine& engine() { return engine_; }
  commands::Commands& commands() { return commands_; }

  // Aborts unless the keyspace is sound, and a successor finds it so with as many keys.
  void audit();

 private:
  std::unique_ptr<store::Keyspace> format();
  std::unique_ptr<store::Keyspace> open();

  bool reserve(uint64_t /*begin*/, uint64_t /*end*/) override { return true; }
  int64_t unix_ms() const override { return kNow + elapsed_us_ / 1000; }
  int64_t monotonic_us() const override { return elapsed_us_ += 100; }
  std::string info(std::string_view /*section*/) override { return {}; }
  void reset_statistics() override {}
  config::Assignments describe_settings() const override { return {{"hz", "10"}}; }
  Result<> change_settings(const config::Assignments& /*changes*/) override {
    return Error{"the settings are fixed"};
  }

  mutable int64_t elapsed_us_ = 0;
  config::Settings settings_;
  shm::Mapping memory_;
  commands::Engine engine_;
  commands::Commands commands_;
};

}  // namespace larder::fuzz
