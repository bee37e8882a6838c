// Sessions whose daemon is absent, stopped or killed, and owners that do not collect.
#include <list>

#include "tests/client/session/owner.hpp"

namespace larder::test {
namespace {

using namespace std::chrono_literals;

// Long enough for the requests that must succeed, on a busy machine.
constexpr auto kShortTimeout = 500ms;

const Flags kSyncsEachWrite = {"--persistence", "journal", "--appendfsync", "always"};

TEST(SessionAttach, WithNoDaemonARequestTimesOutOrFailsFast) {
  const Scratch scratch = Scratch::on_disk();
  for (const SessionOptions options :
       {SessionOptions{.timeout = 50ms, .by_edge = false}, SessionOptions{.fail_fast = true}}) {
    SessionOwner owner(scratch / "larder.sock", options);
    for (const auto tag : {owner.started(owner.get("k")), owner.started(owner.incr("n")),
                           owner.started(owner.incr("n", LARDER_POST)), owner.ask("k").tag}) {
      const Done done = owner.await(tag);
      EXPECT_EQ(done.status, LARDER_UNAVAILABLE);
      EXPECT_TRUE(contains(done.message, "no daemon is listening")) << done.message;
    }
    EXPECT_TRUE(owner.falls_quiet());
  }
}

TEST(SessionAttach, RequestsWaitForALateDaemon) {
  Daemon daemon;
  daemon.stop();
  SessionOwner owner(daemon.socket());
  const Tags tags{owner.started(owner.set("n", "5")), owner.started(owner.incr("n"))};
  for (int i = 0; i < 3; ++i) ASSERT_TRUE(owner.turn(kPatience));
  daemon.launch();
  EXPECT_EQ(owner.await(tags[1]).integer, 6);
}

TEST(SessionAttach, RefusalIsReported) {
  const Daemon daemon({"--maxclients", "2"});
  ASSERT_TRUE(settles_at_clients(daemon, 0));
  std::list<SessionOwner> owners;
  Done done{};
  while (done.status == LARDER_OK && owners.size() < 3) {
    SessionOwner& owner = owners.emplace_back(daemon.socket());
    done = owner.finish(owner.incr("n"));
  }
  EXPECT_EQ(done.status, LARDER_UNAVAILABLE);
  EXPECT_TRUE(contains(done.message, "maxclients")) << done.message;
}

TEST(SessionStoppedDaemon, QueueFillsByCountAndThenAllIsApplied) {
  Daemon daemon;
  SessionOwner owner(daemon.socket());
  owner.connect();
  daemon.process().pause();
  Tags tags;
  for (int i = 0; i < LARDER_SESSION_REQUESTS; ++i) tags.push_back(owner.started(owner.incr("n")));
  EXPECT_EQ(owner.incr("n"), LARDER_QUEUE_FULL);
  EXPECT_EQ(owner.incr("n", LARDER_POST), LARDER_QUEUE_FULL);
  EXPECT_EQ(owner.get("absent"), LARDER_MISS);
  EXPECT_EQ(larder_session_spin(owner.session()), 0);
  EXPECT_TRUE(owner.falls_quiet());
  daemon.process().resume();
  EXPECT_EQ(owner.await(tags.front()).integer, 1);
  EXPECT_EQ(owner.finish(owner.incr("n")).integer, LARDER_SESSION_REQUESTS + 1);
}

TEST(SessionStoppedDaemon, QueueFillsByBytes) {
  Daemon daemon;
  SessionOwner owner(daemon.socket());
  const uint64_t lease = owner.hold("computed");
  daemon.process().pause();
  const std::string value((1 << 20) - 1, 'v');
  for (int i = 0; i < 64; ++i) owner.started(owner.set("k", value));
  EXPECT_EQ(owner.set("k", "refused"), LARDER_QUEUE_FULL);
  const auto fulfilled = owner.started(owner.fulfil(lease, "v"));
  daemon.process().resume();
  EXPECT_EQ(owner.await(fulfilled).status, LARDER_OK);
  EXPECT_TRUE(owner.finish(owner.getex("k")).value == value);
}

TEST(SessionStoppedDaemon, TimeoutsSayWhatMayStillApplyAndLateRepliesAreDropped) {
  Daemon daemon;
  SessionOwner owner(daemon.socket(), {.timeout = kShortTimeout});
  owner.connect();
  daemon.process().pause();
  const auto read = owner.started(larder_size(owner.client(), nullptr));
  const auto sent = owner.started(owner.incr("sent"));
  const auto lease = owner.ask("computed", {0, 3'600'000, 0});
  ASSERT_EQ(owner.incr("posted", LARDER_POST), LARDER_OK);
  const auto sync = owner.started(owner.sync());
  const auto partly_sent = owner.started(owner.set("unsent", patterned(1 << 20)));
  // These are too long for the room that the one before leaves in the queue.
  const auto unsent = owner.started(owner.set("unsent", patterned(32'700)));
  const auto unsent_post = owner.started(owner.set("unsent", patterned(32'700), LARDER_POST));
  for (const auto tag : {read, lease.tag, partly_sent, unsent, unsent_post}) {
    EXPECT_EQ(owner.await(tag).status, LARDER_UNAVAILABLE) << tag;
  }
  EXPECT_EQ(owner.await(sent).status, LARDER_OUTCOME_UNKNOWN);
  EXPECT_EQ(owner.await(sync).status, LARDER_OUTCOME_UNKNOWN);
  EXPECT_TRUE(owner.falls_quiet());

  daemon.process().resume();
  EXPECT_EQ(owner.finish(owner.incr("sent")).integer, 2);
  EXPECT_EQ(owner.sync(), LARDER_OK);
  EXPECT_EQ(get(owner.handle(), "posted"), "1");
  EXPECT_EQ(get(owner.handle(), "unsent"), kMissing);
  // The lease was granted late, so the session must have given it back.
  SessionOwner other(daemon.socket());
  EXPECT_EQ(other.await(other.ask("computed").tag).status, LARDER_MISS);
}

TEST(SessionStoppedDaemon, FailFastRefusesAtOnceUntilTheDaemonRuns) {
  Daemon daemon;
  SessionOwner owner(daemon.socket(), {.timeout = kShortTimeout, .fail_fast = true});
  owner.connect();
  daemon.process().pause();
  ASSERT_EQ(owner.incr("posted", LARDER_POST), LARDER_OK);
  EXPECT_EQ(owner.finish(owner.incr("n")).status, LARDER_OUTCOME_UNKNOWN);
  EXPECT_EQ(owner.incr("n"), LARDER_UNAVAILABLE);
  EXPECT_EQ(owner.sync(), LARDER_OUTCOME_UNKNOWN);  // the post is still in the queue
  EXPECT_EQ(larder_is_down(owner.client()), 1);
  daemon.process().resume();
  ASSERT_TRUE(wait_until([&] { return larder_is_down(owner.client()) == 0; }));
  EXPECT_EQ(owner.finish(owner.incr("n")).integer, 2);
}

// None of these requests could get further until its owner came back.
TEST(SessionAbsentOwner, TimeAwayIsNotHeldAgainstTheDaemon) {
  const Daemon daemon;
  Daemon restarted;
  const SessionOptions options{.timeout = kShortTimeout};
  SessionOwner answered(daemon.socket(), options);
  SessionOwner sending(daemon.socket(), options);
  SessionOwner undialled(daemon.socket(), options);
  SessionOwner cut_off(restarted.socket(), options);
  for (SessionOwner* owner : {&answered, &sending, &cut_off}) owner->connect();
  restarted.restart();
  const std::map<SessionOwner*, SessionOwner::Tag> tags{
      {&answered, answered.started(answered.incr("a"))},
      {&sending, sending.started(sending.set("b", patterned(1 << 20)))},
      {&undialled, undialled.started(undialled.incr("c"))},
      {&cut_off, cut_off.started(cut_off.incr("d"))}};
  std::this_thread::sleep_for(kShortTimeout + 50ms);
  for (const auto& [owner, tag] : tags) {
    const Done done = owner->await(tag);
    EXPECT_EQ(done.status, LARDER_OK) << done.message;
  }
}

TEST(SessionAbsentOwner, UncollectedLongRepliesGiveWayToOthers) {
  const Daemon daemon({"--maxmemory", "100mb"});
  const Handle other = daemon.connect();
  const std::string value = patterned(LARDER_MAX_VALUE_SIZE);
  require_ok(set(other, "long", value));
  // Four such replies are the whole of the daemon's budget for values in transit.
  std::list<SessionOwner> owners;
  Tags tags;
  for (int i = 0; i < 4; ++i) {
    SessionOwner& owner = owners.emplace_back(daemon.socket());
    owner.connect();
    owner.started(owner.incr("begun"));
    tags.push_back(owner.started(owner.getex("long")));
    owner.started(owner.incr("after"));
  }
  ASSERT_TRUE(wait_until([&] { return get(other, "begun") == "4"; }));
  // The daemon takes a session's requests only while it holds little for that session.
  EXPECT_EQ(incr(other, "other"), LARDER_OK);
  EXPECT_EQ(get(other, "after"), kMissing);

  SessionOwner prompt(daemon.socket());
  EXPECT_EQ(prompt.finish(prompt.set("k", patterned(1 << 20))).status, LARDER_OK);
  int given_up = 0;
  auto tag = tags.begin();
  for (SessionOwner& owner : owners) {
    const Done done = owner.await(*tag++);
    given_up += done.status == LARDER_OUTCOME_UNKNOWN;
    EXPECT_TRUE(done.status == LARDER_OUTCOME_UNKNOWN ? done.value.empty() : done.value == value);
    EXPECT_EQ(owner.ping(), LARDER_OK);
  }
  EXPECT_GT(given_up, 0);
  EXPECT_EQ(get(other, "after"), "4");
}

// Each request has a key of its own, which shows whether it was applied, and how often.
void expect_pipeline_survives(Daemon& daemon, void (*end)(Daemon&)) {
  constexpr int kRequests = 10'000;
  SessionOwner owner(daemon.socket());
  owner.connect();
  const Handle reader = daemon.connect();
  // They are more than the queue holds, so the last is still unsent when the daemon ends.
  daemon.process().pause();
  Tags tags;
  for (int i = 0; i < kRequests; ++i) tags.push_back(owner.started(owner.incr(numbered("n", i))));
  daemon.process().resume();
  ASSERT_TRUE(wait_until([&] { return exists(reader, "n0"); }));
  end(daemon);
  daemon.start();
  EXPECT_EQ(owner.await(tags.back()).status, LARDER_OK);
  for (int i = 0; i + 1 < kRequests; ++i) {
    const Done done = owner.await(tags[i]);
    const std::string count = get(reader, numbered("n", i));
    if (done.status == LARDER_OUTCOME_UNKNOWN) {
      ASSERT_TRUE(count == "1" || count == kMissing) << i << ": " << count;
    } else {
      ASSERT_EQ(done.status, LARDER_OK) << done.message;
      ASSERT_EQ(count, "1") << i;
    }
  }
  require_ok(larder_clear(reader.get(), 0));
}

TEST(SessionRestart, NoWriteIsAppliedTwiceOrDroppedUnreported) {
  for (const Flags& flags : {Flags{}, kSyncsEachWrite}) {
    Daemon daemon(flags);
    expect_pipeline_survives(daemon, [](Daemon& ending) { ending.kill(); });
    expect_pipeline_survives(daemon, [](Daemon& ending) { EXPECT_EQ(ending.stop(), 0); });
  }
}

// A long reply that the owner leaves uncollected keeps the later replies in the daemon.
TEST(SessionRestart, AppliedButUnansweredIsUnknownAndIsNotSentAgain) {
  Daemon daemon;
  const Handle other = daemon.connect();
  require_ok(set(other, "long", patterned(900'000)));
  SessionOwner owner(daemon.socket());
  owner.connect();
  const auto cut_short = owner.started(owner.getex("long"));
  const auto read = owner.started(larder_size(owner.client(), nullptr));
  const auto write = owner.started(owner.incr("n"));
  ASSERT_EQ(owner.incr("n", LARDER_POST), LARDER_OK);
  ASSERT_TRUE(wait_until([&] { return get(other, "n") == "2"; }));
  daemon.kill();
  daemon.start();
  EXPECT_EQ(owner.await(cut_short).status, LARDER_OUTCOME_UNKNOWN);
  EXPECT_EQ(owner.await(write).status, LARDER_OUTCOME_UNKNOWN);
  EXPECT_EQ(owner.await(read).integer, 2);
  EXPECT_EQ(owner.sync(), LARDER_OUTCOME_UNKNOWN);
  EXPECT_EQ(owner.finish(owner.incr("n")).integer, 3);
}

TEST(SessionRestart, WhatWasNotBegunGoesToTheSuccessorInOrder) {
  Daemon daemon;
  SessionOwner owner(daemon.socket(), {.by_edge = false});
  owner.connect();
  const int descriptor = larder_session_fd(owner.session());
  daemon.process().pause();
  ASSERT_EQ(owner.set("n", "10", LARDER_POST), LARDER_OK);
  const auto first = owner.started(owner.incr("n"));
  owner.started(owner.set("long", patterned(1 << 20)));
  const auto second = owner.started(owner.incr("n"));
  const auto sync = owner.started(owner.sync());
  daemon.kill();
  daemon.start();
  EXPECT_EQ(owner.await(first).integer, 11);
  EXPECT_EQ(owner.await(second).integer, 12);
  EXPECT_EQ(owner.await(sync).status, LARDER_OK);
  EXPECT_TRUE(get(owner.handle(), "long", 1 << 20) == patterned(1 << 20));
  EXPECT_EQ(larder_session_fd(owner.session()), descriptor);
  daemon.kill();
  EXPECT_TRUE(owner.falls_quiet());
}

TEST(SessionRestart, SyncReportsAPostThatNoDaemonTook) {
  Daemon daemon;
  SessionOwner owner(daemon.socket(), {.fail_fast = true});
  owner.connect();
  daemon.process().pause();
  ASSERT_EQ(owner.incr("n", LARDER_POST), LARDER_OK);
  daemon.kill();
  EXPECT_EQ(owner.finish(owner.sync()).status, LARDER_UNAVAILABLE);
}

TEST(SessionRestart, AcknowledgedWritesAreOnDiskWithAppendfsyncAlways) {
  Daemon daemon(kSyncsEachWrite);
  SessionOwner owner(daemon.socket());
  const uint64_t lease = owner.hold("computed");
  for (int i = 0; i < 2000; ++i) owner.started(owner.incr("n"));
  EXPECT_EQ(owner.finish(owner.fulfil(lease, "v")).status, LARDER_OK);
  daemon.kill();
  ASSERT_EQ(std::remove(daemon.segment().c_str()), 0);
  daemon.start();
  EXPECT_EQ(owner.finish(owner.incr("n")).integer, 2001);
  EXPECT_EQ(get(owner.handle(), "computed"), "v");
}

TEST(SessionPost, IsNotCalledQueuedByADaemonThatHasGone) {
  for (const bool is_killed : {false, true}) {
    Daemon daemon;
    SessionOwner owner(daemon.socket());
    owner.connect();
    is_killed ? daemon.kill() : void(daemon.stop());
    daemon.start();
    // The owner has yet to hear of the hang-up.
    EXPECT_EQ(owner.finish(owner.incr("n", LARDER_POST)).status, LARDER_OK);
    owner.close();
    const Handle client = daemon.connect();
    EXPECT_TRUE(wait_until([&] { return larder_exists(client.get(), "n", 1) == LARDER_OK; }));
  }
}

}  // namespace
}  // namespace larder::test
