// Computing a value once, in a session's steps.
#include <unistd.h>

#include <future>

#include "tests/client/session/owner.hpp"

namespace larder::test {
namespace {

using namespace std::chrono_literals;

class SessionLeases : public testing::Test {
 protected:
  // Once this returns, the daemon has put the session among the key's waiters.
  static SessionOwner::Asked wait_for(SessionOwner& owner, std::string_view key) {
    owner.connect();
    const SessionOwner::Asked asked = owner.ask(key);
    require(owner.ping() == LARDER_OK && owner.is_under_way(asked.tag), "it did not wait");
    return asked;
  }

  Daemon daemon_;
  Handle plain_ = daemon_.connect();
  SessionOwner first_{daemon_.socket()};
  SessionOwner second_{daemon_.socket()};
};

TEST_F(SessionLeases, OneTaskComputesAndTheOthersGetItsValue) {
  const uint64_t lease = first_.hold("k");
  const auto own = wait_for(first_, "k");
  const auto other = wait_for(second_, "k");
  EXPECT_EQ(first_.fulfil(own.lease, "not held"), LARDER_INVALID_ARGUMENT);
  const std::string value = patterned(200'000);
  EXPECT_EQ(first_.finish(first_.fulfil(lease, value, 100'000)).status, LARDER_OK);
  EXPECT_EQ(first_.fulfil(lease, "twice"), LARDER_INVALID_ARGUMENT);
  for (const Done& done : {first_.await(own.tag), second_.await(other.tag)}) {
    EXPECT_TRUE(done.value == value) << done.message;
    EXPECT_NE(done.deadline_ms, LARDER_NO_TTL);
  }

  std::string buffer(value.size(), '\0');
  larder_read read{"k", 1, buffer.data(), buffer.size(), 0, 0, LARDER_OK};
  uint64_t none = 1;
  EXPECT_EQ(
      larder_session_get_or_lease(first_.session(), 0, &read, &SessionOwner::kLongLease, &none),
      LARDER_OK);
  EXPECT_TRUE(buffer == value && none == 0);
}

TEST_F(SessionLeases, MoreWaitersThanTheQueueHoldsAllGetTheValue) {
  const uint64_t lease = first_.hold("k");
  daemon_.process().pause();
  Tags waiters;
  for (int i = 0; i < 5000; ++i) waiters.push_back(first_.ask("k").tag);
  const auto fulfilled = first_.started(first_.fulfil(lease, "v"));
  ASSERT_TRUE(first_.falls_quiet());
  daemon_.process().resume();
  EXPECT_EQ(first_.await(fulfilled).status, LARDER_OK);
  for (const auto tag : waiters) ASSERT_EQ(first_.await(tag).value, "v");
}

TEST_F(SessionLeases, ThreadsAndSessionsWaitForEachOther) {
  struct Scene {
    std::promise<void> has_begun;
    std::promise<void> may_finish;
    std::string value;
  } scene;
  const auto compute = [&](const char* key) {
    larder_computation computation{};
    computation.key = key;
    computation.key_len = 1;
    computation.ttl_ms = LARDER_NO_TTL;
    computation.context = &scene;
    computation.compute = [](void* context, const void** value, size_t* len) {
      static_cast<Scene*>(context)->has_begun.set_value();
      static_cast<Scene*>(context)->may_finish.get_future().wait_for(kPatience);
      *value = "thread";
      *len = 6;
      return 0;
    };
    computation.on_value = [](void* context, const void* bytes, size_t len) {
      static_cast<Scene*>(context)->value.assign(static_cast<const char*>(bytes), len);
    };
    require_ok(larder_get_or_compute(plain_.get(), &computation));
    return scene.value;
  };
  const uint64_t lease = first_.hold("a");
  auto waiting = std::async(std::launch::async, compute, "a");
  EXPECT_EQ(waiting.wait_for(50ms), std::future_status::timeout);
  first_.finish(first_.fulfil(lease, "session"));
  ASSERT_EQ(waiting.get(), "session");

  auto computing = std::async(std::launch::async, compute, "b");
  ASSERT_EQ(scene.has_begun.get_future().wait_for(kPatience), std::future_status::ready);
  const auto waiter = wait_for(first_, "b");
  scene.may_finish.set_value();
  EXPECT_EQ(first_.await(waiter.tag).value, "thread");
}

TEST_F(SessionLeases, WaiterTakesOverAfterReleaseBadValueOrClose) {
  const uint64_t released = first_.hold("released");
  const uint64_t spoilt = first_.hold("spoilt");
  first_.hold("closed");
  auto waiter = wait_for(second_, "released");
  larder_session_release(first_.session(), released);
  EXPECT_EQ(second_.await(waiter.tag).status, LARDER_MISS);
  larder_session_release(first_.session(), released);
  first_.connect();
  EXPECT_EQ(second_.finish(second_.fulfil(waiter.lease, "v")).status, LARDER_OK);

  waiter = wait_for(second_, "spoilt");
  EXPECT_EQ(first_.fulfil(spoilt, "v", /*ttl_ms=*/0), LARDER_INVALID_ARGUMENT);
  EXPECT_EQ(second_.await(waiter.tag).status, LARDER_MISS);

  waiter = wait_for(second_, "closed");
  wait_for(first_, "closed");
  first_.close();
  EXPECT_EQ(second_.await(waiter.tag).status, LARDER_MISS);
}

TEST_F(SessionLeases, WaiterTakesOverFromAHolderThatIsKilledOrLate) {
  Process holder = Process::fork([&] {
    SessionOwner owner(daemon_.socket());
    owner.hold("killed");
    owner.finish(owner.set("holding", ""));
    return pause();
  });
  ASSERT_TRUE(wait_until([&] { return exists(plain_, "holding"); }));
  const auto waiter = wait_for(second_, "killed");
  holder.kill();
  EXPECT_EQ(second_.await(waiter.tag).status, LARDER_MISS);

  first_.hold("late", {0, /*lease_ms=*/20, LARDER_NO_TTL});
  EXPECT_EQ(second_.await(second_.ask("late").tag).status, LARDER_MISS);
}

TEST_F(SessionLeases, ReleaseEndsAWaitAndLeavesNoLeaseBehind) {
  const uint64_t lease = first_.hold("k");
  const auto waiter = wait_for(second_, "k");
  larder_session_release(second_.session(), waiter.lease);
  EXPECT_EQ(second_.await(waiter.tag).status, LARDER_COMPUTE_FAILED);
  larder_session_release(first_.session(), lease);
  second_.connect();
  first_.hold("k");

  // This one is granted after its task has given up.
  const auto cancelled = second_.ask("free");
  larder_session_release(second_.session(), cancelled.lease);
  EXPECT_EQ(second_.await(cancelled.tag).status, LARDER_COMPUTE_FAILED);
  second_.connect();
  first_.hold("free");
}

TEST_F(SessionLeases, LongestWaitEndsItButTheTimeoutDoesNot) {
  const uint64_t lease = first_.hold("k");
  for (const int64_t max_wait_ms : {0, 30}) {
    const Done done = second_.await(second_.ask("k", {0, 3'600'000, max_wait_ms}).tag);
    EXPECT_EQ(done.status, LARDER_UNAVAILABLE);
    EXPECT_TRUE(contains(done.message, "still computing")) << done.message;
  }
  SessionOwner hasty(daemon_.socket(), {.timeout = 400ms});
  const auto waiter = hasty.ask("k");
  const auto until = std::chrono::steady_clock::now() + 700ms;
  ASSERT_TRUE(hasty.run_until([&] { return std::chrono::steady_clock::now() > until; }));
  first_.finish(first_.fulfil(lease, "v"));
  EXPECT_EQ(hasty.await(waiter.tag).value, "v");
}

TEST_F(SessionLeases, OneRefreshesAStaleValueAndTheOthersGetTheOldOne) {
  constexpr larder_lease_terms kTerms{/*stale_for_ms=*/1'000'000, 3'600'000, LARDER_NO_TTL};
  require_ok(set(plain_, "k", "old", 500'000));
  first_.connect();
  // On a busy machine the answer may be late, and the session then settles for the old value.
  larder_read read{"k", 1, nullptr, 0, 0, 0, LARDER_OK};
  std::array<char, 8> buffer{};
  read.buf = buffer.data();
  read.cap = buffer.size();
  uint64_t lease = 0;
  ASSERT_TRUE(first_.run_until([&] {
    const larder_status status =
        larder_session_get_or_lease(first_.session(), first_.new_tag(), &read, &kTerms, &lease);
    return status == LARDER_PENDING && first_.finish(status).status == LARDER_MISS;
  }));
  EXPECT_EQ(second_.await(second_.ask("k", kTerms).tag).value, "old");
  EXPECT_EQ(first_.finish(first_.fulfil(lease, "new", 100'000)).status, LARDER_OK);
  int64_t ttl_ms = 0;
  require_ok(larder_ttl(plain_.get(), "k", 1, &ttl_ms));
  EXPECT_GT(ttl_ms, kTerms.stale_for_ms);

  require_ok(set(plain_, "j", "old", 500'000));
  daemon_.process().pause();
  EXPECT_EQ(first_.await(first_.ask("j", kTerms).tag).value, "old");
}

TEST_F(SessionLeases, ValueIsNotStoredAfterAWriteADeleteOrARestart) {
  const uint64_t written = first_.hold("written");
  const uint64_t deleted = first_.hold("deleted");
  const uint64_t restarted = first_.hold("restarted");
  auto waiter = wait_for(second_, "written");
  require_ok(set(plain_, "written", "newer"));
  EXPECT_EQ(second_.await(waiter.tag).value, "newer");
  EXPECT_EQ(del(plain_, "deleted"), LARDER_MISS);
  EXPECT_EQ(first_.finish(first_.fulfil(written, "v")).status, LARDER_CONDITION_FAILED);
  EXPECT_EQ(first_.finish(first_.fulfil(deleted, "v")).status, LARDER_CONDITION_FAILED);

  waiter = wait_for(second_, "restarted");
  daemon_.kill();
  daemon_.start();
  EXPECT_EQ(second_.await(waiter.tag).status, LARDER_MISS);
  EXPECT_EQ(first_.finish(first_.fulfil(restarted, "v")).status, LARDER_CONDITION_FAILED);
  EXPECT_EQ(size_of(plain_), 1);
}

}  // namespace
}  // namespace larder::test
