#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <list>
#include <thread>

#include "tests/support/daemon.hpp"

namespace larder::test {

// Threads that write, post, count and read without pause, and check every result. A wrong one ends
// the process with a message. Each key has one writer, which therefore knows what the key holds.
class Load {
 public:
  explicit Load(const Handle& client);

  // Returns once every thread has made a whole round of its keys that began after this call.
  void await_rounds() const;
  // Ends the threads, and checks every key once more.
  void finish();

  // How often a write or a sync gave OUTCOME_UNKNOWN.
  int unknown_outcomes() const { return unknown_outcomes_; }

 private:
  // A read must find a version from `stored` to `begun`.
  struct Key {
    std::string name;
    std::atomic<uint64_t> stored = 0;
    std::atomic<uint64_t> begun = 0;
  };
  using Keys = std::array<Key, 32>;

  struct Worker {
    std::atomic<uint64_t> rounds = 0;
    std::jthread thread;
  };

  void start(std::function<void()> round);
  void set_each();
  void set_together();
  void post_each();
  void count();
  void read_all() const;

  std::string next_value(Key& key) const;
  uint64_t read_version(const Key& key) const;
  void settle(Key& key, bool acknowledged) const;
  void settle_count(std::string_view key, int64_t& count, int64_t sent, bool acknowledged) const;
  bool is_acknowledged(larder_status status, bool may_be_lost = false);

  const Handle& client_;
  Keys single_;
  Keys batched_;
  Keys posted_;
  int64_t count_ = 0;
  int64_t posted_count_ = 0;
  std::atomic<int> unknown_outcomes_ = 0;
  std::list<Worker> workers_;  // last, so that the threads end before what they use
};

}  // namespace larder::test
