// get_or_compute, with real processes.
#include <gtest/gtest.h>

#include <atomic>
#include <larder/larder.hpp>

#include "shm/channel.hpp"
#include "tests/support/calls.hpp"

namespace larder::test {
namespace {

using namespace std::chrono_literals;

class Compute : public testing::Test {
 protected:
  struct Scene {
    std::atomic<int> computations;
    std::atomic<bool> may_finish;
  };

  // A process whose computation gives `value` once the scene allows, and that expects `result`.
  Process caller(const std::string& value, const std::string& result, ComputeOptions options = {},
                 std::optional<larder_status> outcome = {}) {
    return Process::fork([&] {
      Status stored;
      options.stored = &stored;
      const auto compute = [&]() -> std::optional<std::string> {
        ++scene_->computations;
        require(wait_until([&] { return scene_->may_finish.load(); }), "no leave to finish");
        return value.empty() ? std::nullopt : std::optional(value);
      };
      const auto got = cache_.get_or_compute("k", 1h, compute, options);
      require(got.value_or(larder_strerror(got.code())) == result, *got);
      require(!outcome || stored.code() == *outcome, stored.message());
      return 0;
    });
  }
  bool has_begun(int computations) {
    return wait_until([&] { return scene_->computations == computations; });
  }
  std::vector<Process> waiters(int count, const std::string& value) {
    const int64_t misses = daemon_.info_number("local_misses");
    std::vector<Process> all;
    all.reserve(count);
    for (int i = 0; i < count; ++i) all.push_back(caller(value, value, {.lease = 1h}));
    require(wait_until([&] { return daemon_.info_number("local_misses") >= misses + count; }), "");
    return all;
  }
  void finish(std::span<Process> callers) {
    scene_->may_finish = true;
    for (Process& each : callers) ASSERT_EQ(each.wait(), 0);
    EXPECT_TRUE(wait_until([&] { return daemon_.info_number("leased_keys") == 0; }));
  }

  Daemon daemon_;
  Client cache_ = *Client::open({.socket = daemon_.socket(), .timeout = kPatience});
  decltype(make_inherited<Scene>()) scene_ = make_inherited<Scene>();
};

TEST_F(Compute, ThirtyTwoProcessesComputeOnce) {
  const std::string value(100'000, 'v');
  std::vector<Process> all = waiters(32, value);
  finish(all);
  EXPECT_EQ(scene_->computations, 1);
  EXPECT_GT(**cache_.ttl("k"), 59min);
}

TEST_F(Compute, OneWaiterTakesOverFromAKilledHolder) {
  Process holder = caller("lost", "lost", {.lease = 1h});
  ASSERT_TRUE(has_begun(1));
  std::vector<Process> rest = waiters(31, "v");
  holder.kill();
  finish(rest);
  EXPECT_EQ(scene_->computations, 2);
}

TEST_F(Compute, OneWaiterTakesOverFromAHolderThatFails) {
  Process holder = caller("", "the computation failed", {.lease = 1h});
  ASSERT_TRUE(has_begun(1));
  std::vector<Process> rest = waiters(4, "v");
  finish(rest);
  EXPECT_EQ(holder.wait(), 0);
  EXPECT_EQ(scene_->computations, 2);
}

TEST_F(Compute, AnExceptionReachesTheCallerAndFreesTheKey) {
  const auto throws = []() -> std::string { throw std::out_of_range("no row"); };
  EXPECT_THROW((void)cache_.get_or_compute("k", 1h, throws, {.lease = 1h}), std::out_of_range);
  Process next = caller("v", "v");
  finish({&next, 1});
}

TEST_F(Compute, AHolderThatFailsWithItsQueueFullStillFreesTheKey) {
  std::jthread resumer;
  const auto floods = [&]() -> std::optional<std::string> {
    daemon_.process().pause();
    // One cell each.
    for (size_t i = 0; i < shm::kRequestCells; ++i) require_ok(cache_.post().del("x").code());
    resumer = std::jthread([&] {
      std::this_thread::sleep_for(100ms);
      daemon_.process().resume();
    });
    return std::nullopt;
  };
  EXPECT_EQ(cache_.get_or_compute("k", 1h, floods, {.lease = 1h}).code(), LARDER_COMPUTE_FAILED);
  ASSERT_TRUE(cache_.ping());
  EXPECT_EQ(daemon_.info_number("leased_keys"), 0);
}

TEST_F(Compute, AHolderThatOverrunsCannotReplaceItsSuccessorsValue) {
  Process slow = caller("slow", "slow", {.lease = 50ms}, LARDER_CONDITION_FAILED);
  ASSERT_TRUE(has_begun(1));
  EXPECT_EQ(*cache_.get_or_compute("k", 1h, [] { return "quick"; }), "quick");
  finish({&slow, 1});
  EXPECT_EQ(*cache_.get("k"), "quick");
}

TEST_F(Compute, AHolderThatOverrunsAloneIsStillStored) {
  const auto slow = [] {
    std::this_thread::sleep_for(20ms);
    return "v";
  };
  EXPECT_EQ(*cache_.get_or_compute("k", 1h, slow, {.lease = 1ms}), "v");
  EXPECT_EQ(*cache_.get("k"), "v");
}

TEST_F(Compute, AWriteOrDeleteMeanwhileVoidsTheLease) {
  const std::vector<std::function<void()>> intrusions = {
      [&] { (void)cache_.del("k"); },
      [&] { (void)cache_.del_if_equal("k", "stale"); },
      [&] { (void)cache_.getdel("k"); },
      [&] { (void)cache_.expire("k", Deadline()); },
      [&] { (void)cache_.set("k", "newer", {}, {.if_present = true}); },
      [&] { (void)cache_.set("k", "newer", {}, {.if_equal = "stale"}); },
      [&] { (void)cache_.incr("k", 1, {.if_present = true}); },
      [&] { (void)cache_.clear(); },
      [&] { daemon_.restart(); },
      [&] { (void)cache_.set("k", "newer"); },
  };
  for (const auto& intrude : intrusions) {
    Status stored;
    const auto compute = [&] { return intrude(), "stale"; };
    EXPECT_EQ(*cache_.get_or_compute("k", 1h, compute, {.stored = &stored}), "stale");
    EXPECT_EQ(stored.code(), LARDER_CONDITION_FAILED);
    ASSERT_NE(*cache_.get("k"), "stale") << "intrusion " << &intrude - intrusions.data();
  }
  EXPECT_EQ(*cache_.get("k"), "newer");
}

TEST_F(Compute, OthersGetTheOldValueLocallyWhileOneRefreshes) {
  const ComputeOptions options{.stale_for = 10min};
  ASSERT_TRUE(cache_.set("k", "old", 5min));
  Process refresher = caller("new", "new", options, LARDER_OK);
  ASSERT_TRUE(has_begun(1));
  const auto read = [&] {
    return *cache_.get_or_compute(
        "k", 1h, [] { return "mine"; }, options);
  };
  const int64_t commands = daemon_.info_number("total_commands_processed");
  for (int i = 0; i < 10'000; ++i) ASSERT_EQ(read(), "old");
  EXPECT_LT(daemon_.info_number("total_commands_processed") - commands, 1000);
  daemon_.process().pause();
  std::this_thread::sleep_for(120ms);
  EXPECT_EQ(read(), "old");
  daemon_.process().resume();
  finish({&refresher, 1});
  EXPECT_EQ(read(), "new");
  EXPECT_GT(**cache_.ttl("k"), 69min);
}

TEST_F(Compute, AWaiterOutlastsItsTimeoutAndTheDaemon) {
  Process holder = caller("v", "v", {.lease = 1h});
  ASSERT_TRUE(has_begun(1));
  cache_ = *Client::open({.socket = daemon_.socket(), .timeout = 2s});
  std::vector<Process> rest = waiters(2, "v");
  std::this_thread::sleep_for(3200ms);
  EXPECT_EQ(scene_->computations, 1);
  daemon_.kill();
  daemon_.start();
  finish(rest);
  EXPECT_EQ(holder.wait(), 0);
}

TEST_F(Compute, ComputationsNestEvenOnOneKey) {
  const auto inner = [&] { return *cache_.get_or_compute("k", 1h, [] { return "inner"; }) + "!"; };
  const auto outer = [&] { return *cache_.get_or_compute("k", 1h, inner, {.lease = 1h}); };
  EXPECT_EQ(*cache_.get_or_compute("other", 1h, outer), "inner!");
  EXPECT_EQ(*cache_.get("other"), "inner!");
}

TEST_F(Compute, AValueThatCannotBeStoredIsStillReturned) {
  Status stored;
  const auto huge = [] { return std::string(20 << 20, 'v'); };
  EXPECT_EQ(cache_.get_or_compute("k", 1h, huge, {.stored = &stored})->size(), 20 << 20);
  EXPECT_EQ(stored.code(), LARDER_OUT_OF_MEMORY);
  EXPECT_EQ(daemon_.info_number("leased_keys"), 0);
  EXPECT_EQ(cache_.get_or_compute("k", 0s, huge).code(), LARDER_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace larder::test
