// Threads that only read share channels, and the daemon still hears of every read.
#include <gtest/gtest.h>

#include <barrier>

#include "shm/reader_slots.hpp"
#include "tests/client/lfu_counter.hpp"

namespace larder::test {
namespace {

using namespace std::chrono_literals;

constexpr int kThreads = 2 * shm::kSlotsPerChannel + 6;

// Threads that stay alive between the things that they are given to do.
class Threads {
 public:
  Threads() {
    for (int number = 0; number < kThreads; ++number) {
      threads_.emplace_back([this, number] {
        for (barrier_.arrive_and_wait(); work_; barrier_.arrive_and_wait()) {
          work_(number);
          barrier_.arrive_and_wait();
        }
      });
    }
  }
  ~Threads() {
    work_ = nullptr;
    barrier_.arrive_and_wait();
  }

  void each(std::function<void(int)> work) {
    work_ = std::move(work);
    barrier_.arrive_and_wait();
    barrier_.arrive_and_wait();
  }

 private:
  std::barrier<> barrier_{kThreads + 1};
  std::function<void(int)> work_;
  std::vector<std::jthread> threads_;
};

// Each thread has a key of its own, and every read of it raises its counter by one.
class ReadingThreads : public testing::Test {
 protected:
  void SetUp() override {
    for (int number = 0; number < kThreads; ++number) {
      require_ok(set(client_, numbered("key:", number), "v"));
    }
  }

  void read_own_key(int number) const { EXPECT_EQ(get(client_, numbered("key:", number)), "v"); }

  // A slot is shared only once the daemon has accepted its channel.
  void read_one_by_one(Threads& threads) const {
    std::mutex turn;
    threads.each([&](int number) {
      const std::lock_guard lock(turn);
      read_own_key(number);
      daemon_.info("connected_clients");
    });
  }

  bool counters_reach(uint32_t reads) const {
    int number = 0;
    return wait_until([&] {
      while (number < kThreads && lfu_counter(daemon_, numbered("key:", number)) == 5 + reads)
        ++number;
      return number == kThreads;
    });
  }

  Daemon daemon_{{"--maxmemory-policy", "allkeys-lfu", "--lfu-decay-time", "0", "--lfu-log-factor",
                  "0", "--hz", "100"}};
  Handle client_ = daemon_.connect();
};

TEST_F(ReadingThreads, ShareChannelsAndAreAllCounted) {
  std::optional<Threads> threads(std::in_place);
  read_one_by_one(*threads);
  EXPECT_TRUE(settles_at_clients(daemon_, 1 + 3));
  threads->each([&](int /*number*/) {
    for (int i = 0; i < 1000; ++i) get(client_, "absent");
  });
  EXPECT_TRUE(counters_reach(1));
  threads.reset();
  EXPECT_TRUE(settles_at_clients(daemon_, 1 + 1));
  EXPECT_EQ(daemon_.info_number("local_hits"), kThreads);
  EXPECT_EQ(daemon_.info_number("local_misses"), 1000 * kThreads);
}

TEST_F(ReadingThreads, AreHeardAgainAfterTheirQueuesHaveGoneIdle) {
  Threads threads;
  read_one_by_one(threads);
  ASSERT_TRUE(counters_reach(1));
  std::this_thread::sleep_for(1200ms);
  threads.each([&](int number) { read_own_key(number); });
  EXPECT_TRUE(counters_reach(2));
}

TEST_F(ReadingThreads, GetChannelsOfTheirOwnWhenTheyWrite) {
  Threads threads;
  read_one_by_one(threads);
  threads.each([&](int number) {
    EXPECT_EQ(incr(client_, "count", 1, LARDER_POST), LARDER_OK);
    read_own_key(number);
  });
  EXPECT_EQ(larder_sync(client_.get()), LARDER_OK);
  EXPECT_EQ(get(client_, "count"), std::to_string(kThreads));
  EXPECT_TRUE(settles_at_clients(daemon_, 1 + kThreads + 1));
  EXPECT_TRUE(counters_reach(2));
}

TEST_F(ReadingThreads, ReportToTheDaemonsSuccessor) {
  Threads threads;
  read_one_by_one(threads);
  ASSERT_TRUE(counters_reach(1));
  daemon_.kill();
  daemon_.start();
  read_one_by_one(threads);
  EXPECT_TRUE(counters_reach(2));
  EXPECT_EQ(daemon_.info_number("local_hits"), kThreads);
}

TEST_F(ReadingThreads, OfAForkedChildUseNoSlotOfItsParent) {
  Threads threads;
  read_one_by_one(threads);
  Process child = Process::fork([&] {
    require(exists(client_, "key:0"), "attach");
    std::thread([&] { exists(client_, "key:0"); }).join();
    return settles_at_clients(daemon_, 1 + 3 + 2) ? 0 : 1;
  });
  EXPECT_EQ(child.wait(), 0);
}

}  // namespace
}  // namespace larder::test
