#pragma once

#include <sys/types.h>

#include <cstdint>
#include <ctime>
#include <memory>
#include <span>
#include <string>

#include "bench/workload.hpp"

namespace larder::bench {

inline constexpr size_t kBatch = 32;

// One contender, loaded with the workload's keys. Each operation loops inside the store, so that no
// virtual call is timed, and counts the requests that went right. Failures throw.
class Store {
 public:
  virtual ~Store() = default;

  virtual std::string name() const = 0;
  // Each request is a round trip, so it is given fewer of them.
  virtual bool remote() const { return false; }
  // Looks up each key, checks its deadline and copies its value out.
  virtual size_t get_each(std::span<const Key> keys) = 0;
  // The same, kBatch keys to a call if it has such a call.
  virtual size_t get_batches(std::span<const Key> keys) { return get_each(keys); }
  // All the memory that it takes.
  virtual size_t memory() = 0;
};

// A store that other processes can write to.
class Server : public Store {
 public:
  // Each write waits for its answer; or they are posted, or pipelined by 100.
  virtual size_t set_each(std::span<const Key> keys) = 0;
  virtual size_t post_each(std::span<const Key> keys) = 0;
  virtual pid_t pid() = 0;
  virtual void disconnect() = 0;
  // After disconnect(), or in a forked child before its first request.
  virtual void reconnect() = 0;
};

// A server of its own, whose keys can outlive it on disk.
class DurableStore : public Server {
 public:
  // Returns once the file is durable.
  virtual void save() = 0;
  // Has a snapshot take the place of its journal.
  virtual void compact() { save(); }
  // SIGKILL, leaving what a crash leaves or what a reboot does.
  virtual void crash() = 0;
  virtual void lose_memory() = 0;
  // Returns once a write is acknowledged.
  virtual void start() = 0;
};

std::unique_ptr<Store> load_map(std::span<const Key> keys);
std::unique_ptr<Store> load_lmdb(std::span<const Key> keys);

inline int64_t coarse_now_ms() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

// For the stores that have no expiry of their own. As in Larder, the cheapest clock is asked first.
inline bool has_expired(int64_t deadline_ms) {
  return deadline_ms < std::time(nullptr) * 1000 + 2000 && deadline_ms <= coarse_now_ms();
}

// Copies out as a caller's get would, and keeps the compiler from dropping the unchecked part.
inline bool copy_and_check(const Key& key, const void* bytes, size_t len) {
  Value value;
  if (len > value.size()) return false;
  std::memcpy(value.data(), bytes, len);
  asm volatile("" : : "r"(value.data()) : "memory");
  return is_value_of(key, value, len);
}

}  // namespace larder::bench
