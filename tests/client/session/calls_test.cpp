// Sessions with a healthy daemon: each call's completion, the descriptor, order, posts and threads.
#include <unistd.h>

#include <future>

#include "tests/client/session/owner.hpp"

namespace larder::test {
namespace {

using namespace std::chrono_literals;

constexpr int64_t kFarDeadline = 4'000'000'000'000;

class SessionCalls : public testing::Test {
 protected:
  larder_client* client() { return owner_.client(); }
  Done finish(larder_status status) { return owner_.finish(status); }

  Daemon daemon_;
  Handle other_ = daemon_.connect();
  SessionOwner owner_{daemon_.socket()};
};

TEST_F(SessionCalls, WritesToStrings) {
  EXPECT_EQ(finish(larder_set(client(), "k", 1, "v", 1, LARDER_NO_TTL)).status, LARDER_OK);
  const Done refused = finish(owner_.set("k", "w", LARDER_IF_ABSENT));
  EXPECT_EQ(refused.status, LARDER_CONDITION_FAILED);
  EXPECT_EQ(refused.message, "");
  const larder_write write{"k", 1, "w", 1, LARDER_NO_TTL};
  EXPECT_EQ(finish(larder_set_with(client(), &write, LARDER_IF_EQUAL, "v", 1)).status, LARDER_OK);
  const Done not_a_number = finish(owner_.incr("k"));
  EXPECT_EQ(not_a_number.status, LARDER_NOT_INTEGER);
  EXPECT_NE(not_a_number.message, "");

  EXPECT_EQ(finish(larder_persist(client(), "k", 1, 0)).status, LARDER_CONDITION_FAILED);
  EXPECT_EQ(finish(larder_expire(client(), "k", 1, 100'000, 0)).status, LARDER_OK);
  EXPECT_EQ(finish(larder_persist(client(), "k", 1, 0)).status, LARDER_OK);
  EXPECT_EQ(finish(owner_.getex("k")).value, "w");
  EXPECT_EQ(finish(larder_del_with(client(), "k", 1, LARDER_IF_EQUAL, "v", 1)).status,
            LARDER_CONDITION_FAILED);
  EXPECT_EQ(finish(larder_getdel(client(), "k", 1, nullptr, 0, nullptr)).value, "w");
  EXPECT_EQ(finish(larder_del(client(), "k", 1)).status, LARDER_MISS);

  int64_t unused = -1;
  EXPECT_EQ(finish(larder_incr(client(), "n", 1, 5, LARDER_NO_TTL, &unused)).integer, 5);
  EXPECT_EQ(unused, -1);
  const Done counted = finish(
      larder_incr_with(client(), "m", 1, -2, kFarDeadline, LARDER_DEADLINE, nullptr, nullptr));
  EXPECT_EQ(counted.integer, -2);
  EXPECT_EQ(counted.deadline_ms, kFarDeadline);

  const std::array<larder_write, 2> writes{{{"a", 1, "1", 1, 100'000}, write}};
  EXPECT_EQ(finish(larder_set_many(client(), writes.data(), 2, 0)).status, LARDER_OK);
  EXPECT_EQ(get(other_, "a") + get(other_, "k"), "1w");
  EXPECT_EQ(finish(larder_clear(client(), 0)).status, LARDER_OK);
  EXPECT_EQ(size_of(other_), 0);
  const Handle elsewhere = daemon_.connect(3);
  require_ok(set(elsewhere, "k", "v"));
  EXPECT_EQ(finish(larder_clear_all(client(), 0)).status, LARDER_OK);
  EXPECT_EQ(size_of(elsewhere), 0);
}

TEST_F(SessionCalls, WritesToCollectionsAndCommands) {
  const std::array<larder_field, 2> fields{{{{"a", 1}, {"1", 1}}, {{"b", 1}, {"2", 1}}}};
  const std::array<larder_bytes, 3> names{{{"a", 1}, {"y", 1}, {"z", 1}}};
  EXPECT_EQ(finish(larder_hset(client(), "h", 1, fields.data(), 2, 0, nullptr)).integer, 2);
  EXPECT_EQ(finish(larder_hdel(client(), "h", 1, names.data(), 3, 0, nullptr)).integer, 1);
  EXPECT_EQ(finish(larder_sadd(client(), "s", 1, names.data(), 3, 0, nullptr)).integer, 3);
  EXPECT_EQ(finish(larder_srem(client(), "s", 1, names.data(), 2, 0, nullptr)).integer, 2);
  EXPECT_EQ(finish(larder_sadd(client(), "h", 1, names.data(), 1, 0, nullptr)).status,
            LARDER_WRONG_TYPE);

  EXPECT_EQ(finish(owner_.command({"hgetall", "h"})).reply, "[b 2]");
  EXPECT_EQ(finish(owner_.command({"get", "absent"})).reply, "nil");
  const Done unknown = finish(owner_.command({"nonsense"}));
  EXPECT_EQ(unknown.status, LARDER_COMMAND_FAILED);
  EXPECT_TRUE(unknown.message.starts_with("ERR")) << unknown.message;
  const std::string_view script = "return {KEYS[1], {ARGV[1], 7}}";
  EXPECT_EQ(finish(larder_eval(client(), script.data(), script.size(), names.data(), 1, &names[1],
                               1, nullptr))
                .reply,
            "[a [y 7]]");
}

TEST_F(SessionCalls, QuestionsForTheDaemon) {
  const larder_write write{"key", 3, "value", 5, kFarDeadline};
  require_ok(larder_set_with(other_.get(), &write, LARDER_DEADLINE, nullptr, 0));
  const auto on_bytes = [](void*, const void*, size_t) { ADD_FAILURE() << "a callback was used"; };
  const auto on_key = [](void*, const larder_key_info*) { ADD_FAILURE() << "a callback was used"; };
  uint64_t cursor = 0;
  EXPECT_EQ(finish(larder_scan(client(), &cursor, "k*", 2, 10'000, on_bytes, nullptr)).reply,
            "[key]");
  EXPECT_EQ(finish(larder_survey(client(), &cursor, nullptr, 0, 10'000, on_key, nullptr)).reply,
            "[key 5 4000000000000]");
  fill(other_, "more", 499, 1);
  EXPECT_EQ(finish(larder_size(client(), nullptr)).integer, 500);
  std::string keys;
  int steps = 0;
  do {
    const Done step = finish(larder_scan(client(), &cursor, nullptr, 0, 50, on_bytes, nullptr));
    keys += step.reply;
    cursor = step.integer;
  } while (++steps < 1000 && cursor != 0);
  EXPECT_GT(steps, 1);
  EXPECT_EQ(std::ranges::count(keys, 'm'), 499);

  EXPECT_TRUE(contains(finish(larder_info(client(), nullptr, on_bytes, nullptr)).value,
                       "connected_clients:"));
  EXPECT_EQ(finish(larder_config_set(client(), "maxclients", "77")).status, LARDER_OK);
  EXPECT_EQ(finish(larder_config_get(client(), "maxclients", on_bytes, nullptr)).reply,
            "[maxclients 77]");
  EXPECT_EQ(finish(larder_save(client())).status, larder_save(other_.get()));
}

// A handle that has yet to attach has nothing to read from, so each of these asks the daemon.
TEST_F(SessionCalls, ReadsThroughTheDaemon) {
  const larder_write write{"k", 1, "value", 5, kFarDeadline};
  require_ok(larder_set_with(other_.get(), &write, LARDER_DEADLINE, nullptr, 0));
  SessionOwner writer(daemon_.socket());
  writer.finish(writer.command({"hset", "h", "f", "1"}));
  writer.finish(writer.command({"sadd", "s", "m"}));
  writer.finish(writer.command({"zadd", "z", "1.5", "m"}));

  std::array<char, 3> buffer{};
  std::array<larder_read, 3> reads{};
  for (size_t i = 0; i < reads.size(); ++i) {
    reads[i].key = &"kfh"[i];
    reads[i].key_len = 1;
  }
  const auto start = [&](larder_status status) { return owner_.started(status); };
  const auto value = start(owner_.get("k"));
  const auto absent = start(owner_.get("absent"));
  const auto wrong = start(owner_.get("h"));
  const auto range =
      start(larder_get_range(client(), "k", 1, 1, buffer.data(), 3, nullptr, nullptr));
  const auto past =
      start(larder_get_range(client(), "k", 1, 9, buffer.data(), 3, nullptr, nullptr));
  const auto there = start(larder_exists(client(), "h", 1));
  const auto ttl = start(larder_ttl(client(), "k", 1, nullptr));
  const auto no_ttl = start(larder_ttl(client(), "h", 1, nullptr));
  const std::map<SessionOwner::Tag, std::string> replies{
      {start(larder_get_many(client(), reads.data(), 3)), "[value nil nil]"},
      {start(larder_hget(client(), "h", 1, "f", 1, 0, nullptr, 0, nullptr)), "1"},
      {start(larder_hget(client(), "h", 1, "g", 1, 0, nullptr, 0, nullptr)), "nil"},
      {start(larder_hmget(client(), "h", 1, reads.data(), 2, 0)), "[nil 1]"},
      {start(larder_hgetall(client(), "h", 1, 0, nullptr, 0, nullptr, nullptr, nullptr)), "[f 1]"},
      {start(larder_smembers(client(), "s", 1, 0, nullptr, 0, nullptr, nullptr, nullptr)), "[m]"},
      {start(larder_smembers(client(), "t", 1, 0, nullptr, 0, nullptr, nullptr, nullptr)), "[]"},
      {start(larder_sismember(client(), "s", 1, "m", 1, 0)), "1"},
      {start(larder_zscore(client(), "z", 1, "m", 1, 0, nullptr)), "1.5"}};

  const Done whole = owner_.await(value);
  EXPECT_EQ(whole.value, "value");
  EXPECT_EQ(whole.deadline_ms, kFarDeadline);
  EXPECT_EQ(owner_.await(absent).status, LARDER_MISS);
  EXPECT_EQ(owner_.await(wrong).status, LARDER_WRONG_TYPE);
  const Done part = owner_.await(range);
  EXPECT_EQ(part.value, "alu");
  EXPECT_EQ(part.integer, 5);
  const Done nothing = owner_.await(past);
  EXPECT_EQ(nothing.status, LARDER_OK);
  EXPECT_EQ(nothing.value, "");
  EXPECT_EQ(owner_.await(there).status, LARDER_OK);
  EXPECT_NEAR(owner_.await(ttl).integer, kFarDeadline - time(nullptr) * 1000, 100'000);
  EXPECT_EQ(owner_.await(no_ttl).integer, LARDER_NO_TTL);
  for (const auto& [tag, reply] : replies) EXPECT_EQ(owner_.await(tag).reply, reply) << tag;
}

TEST_F(SessionCalls, LocalReadsAndMistakesHaveNoCompletion) {
  finish(owner_.set("k", "v"));
  char byte = 0;
  EXPECT_EQ(larder_get(client(), "k", 1, &byte, 1, nullptr), LARDER_OK);
  EXPECT_EQ(byte, 'v');
  EXPECT_EQ(owner_.get("k"), LARDER_BUFFER_TOO_SMALL);
  EXPECT_EQ(owner_.get("absent"), LARDER_MISS);
  EXPECT_EQ(larder_sismember(client(), "k", 1, "m", 1, 0), LARDER_WRONG_TYPE);
  EXPECT_EQ(larder_set(client(), "k", 1, "v", 1, 0), LARDER_INVALID_ARGUMENT);
  EXPECT_EQ(owner_.set(std::string(LARDER_MAX_KEY_SIZE + 1, 'k'), "v"), LARDER_TOO_LARGE);
  EXPECT_EQ(owner_.sync(), LARDER_OK);
  larder_computation computation{};
  computation.key = "k";
  computation.key_len = 1;
  computation.ttl_ms = 1000;
  computation.compute = [](void*, const void**, size_t*) { return 1; };
  computation.on_value = [](void*, const void*, size_t) {};
  EXPECT_EQ(larder_get_or_compute(client(), &computation), LARDER_INVALID_ARGUMENT);
  larder_close(client());  // does nothing
  EXPECT_EQ(owner_.ping(), LARDER_OK);
}

// The replies are more than the socket and the daemon hold, so both must wait for the owner.
TEST_F(SessionCalls, PipelineCompletesInOrderByLevelAndByEdge) {
  require_ok(set(other_, "long", patterned(50'000)));
  for (const bool by_edge : {false, true}) {
    SessionOwner owner(daemon_.socket(), {.by_edge = by_edge});
    EXPECT_FALSE(owner.turn(0ms));
    Tags counts;
    Tags values;
    for (int i = 0; i < 10'000; ++i) {
      counts.push_back(owner.started(owner.incr(by_edge ? "edge" : "level")));
      if (i % 50 == 0) values.push_back(owner.started(owner.getex("long")));
    }
    for (size_t i = 0; i < counts.size(); ++i) ASSERT_EQ(owner.await(counts[i]).integer, i + 1);
    for (const auto tag : values) ASSERT_TRUE(owner.await(tag).value == patterned(50'000));
    for (int i = 1; i < 500; ++i) {
      ASSERT_EQ(owner.finish(owner.incr(by_edge ? "edge" : "level")).integer, 10'000 + i);
    }
    EXPECT_TRUE(owner.falls_quiet());
  }
}

// Each reply is a packet of its own, and they are more than the library takes in one round.
TEST_F(SessionCalls, OneEdgeIsEnoughForManyPackets) {
  owner_.connect();
  SessionOwner::Tag last = 0;
  for (int i = 1; i <= 150; ++i) {
    last = owner_.started(owner_.incr("n"));
    require_ok(larder_ping(other_.get()));
    ASSERT_TRUE(wait_until([&] { return get(other_, "n") == std::to_string(i); }));
  }
  EXPECT_EQ(owner_.await(last).integer, 150);
}

TEST(SessionValues, EverySizeGoesBothWaysAndKeepsItsPlace) {
  const Daemon daemon({"--maxmemory", "200mb"});
  SessionOwner owner(daemon.socket());
  std::vector<size_t> sizes{0, 1, 4096, 61'440, 61'441, 1 << 20, 3 << 20};
  // Around the most that a record and a packet hold.
  for (size_t size = 32'700; size < 32'770; ++size) sizes.push_back(size);
  sizes.push_back(LARDER_MAX_VALUE_SIZE);
  Tags reads;
  for (const size_t size : sizes) {
    owner.started(owner.set("k", patterned(size)));
    larder_status status = LARDER_OK;
    while ((status = owner.getex("k")) == LARDER_QUEUE_FULL) ASSERT_TRUE(owner.turn(kPatience));
    reads.push_back(owner.started(status));
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Done done = owner.await(reads[i]);
    EXPECT_EQ(done.status, LARDER_OK) << done.message;
    EXPECT_TRUE(done.value == patterned(sizes[i])) << sizes[i];
  }
}

TEST_F(SessionCalls, SessionPassesBetweenThreadsThatThenEnd) {
  SessionOwner::Tag tag = owner_.started(owner_.incr("n"));
  for (int i = 1; i <= 20; ++i) {
    std::async(std::launch::async, [&] {
      EXPECT_EQ(owner_.await(tag).integer, i);
      EXPECT_EQ(owner_.get("absent"), LARDER_MISS);
      tag = owner_.started(owner_.incr("n"));
    }).get();
  }
  EXPECT_EQ(owner_.await(tag).integer, 21);
}

TEST_F(SessionCalls, NewThreadReadsWithoutTheDaemon) {
  finish(owner_.set("k", "v"));
  finish(owner_.command({"sadd", "s", "m"}));
  daemon_.process().pause();
  for (larder_client* reader : {other_.get(), owner_.handle().get(), client()}) {
    std::async(std::launch::async, [&] {
      char byte = 0;
      larder_read read{"k", 1, &byte, 1, 0, 0, LARDER_OK};
      EXPECT_EQ(larder_try_read(reader, &read), LARDER_OK);
      EXPECT_EQ(byte, 'v');
    }).get();
    std::async(std::launch::async, [&] {
      EXPECT_EQ(larder_sismember(reader, "s", 1, "m", 1, LARDER_NO_WAIT), LARDER_OK);
    }).get();
  }
  SessionOwner unattached(daemon_.socket());
  larder_read read{"k", 1, nullptr, 0, 0, 0, LARDER_OK};
  EXPECT_EQ(larder_try_read(unattached.client(), &read), LARDER_UNAVAILABLE);
  EXPECT_EQ(larder_sismember(unattached.client(), "s", 1, "m", 1, LARDER_NO_WAIT),
            LARDER_UNAVAILABLE);
}

TEST_F(SessionCalls, SyncWaitsForPostsAndReportsARefusalOnce) {
  EXPECT_EQ(finish(larder_post_set(client(), "k", 1, "v", 1, LARDER_NO_TTL)).status, LARDER_OK);
  daemon_.process().pause();
  EXPECT_EQ(owner_.incr("k", LARDER_POST), LARDER_OK);
  int posts = 1;
  larder_status status = LARDER_OK;
  while ((status = owner_.incr("n", LARDER_POST)) == LARDER_OK) ++posts;
  const auto waiting_post = owner_.started(status);
  const auto sync = owner_.started(owner_.sync());
  EXPECT_TRUE(owner_.falls_quiet());
  EXPECT_TRUE(owner_.is_under_way(waiting_post) && owner_.is_under_way(sync));
  daemon_.process().resume();
  EXPECT_EQ(owner_.await(sync).status, LARDER_NOT_INTEGER);
  EXPECT_EQ(get(other_, "n"), std::to_string(posts));
  EXPECT_EQ(owner_.await(waiting_post).status, LARDER_OK);
  EXPECT_EQ(larder_del_with(client(), "absent", 6, LARDER_POST, nullptr, 0), LARDER_OK);
  EXPECT_EQ(finish(owner_.sync()).status, LARDER_OK);
}

TEST_F(SessionCalls, PostsAreAppliedThoughTheProcessExits) {
  Process child = Process::fork([&]() -> int {
    SessionOwner owner(daemon_.socket());
    owner.connect();
    raise(SIGSTOP);
    for (int i = 0; i < 1000; ++i) require_ok(owner.incr("n", LARDER_POST));
    _exit(0);
  });
  ASSERT_TRUE(wait_until([&] {
    return contains(read_file(numbered("/proc/", child.pid()) + "/status"), "(stopped)");
  }));
  daemon_.process().pause();
  child.resume();
  EXPECT_EQ(child.wait(), 0);
  daemon_.process().resume();
  EXPECT_TRUE(wait_until([&] { return get(other_, "n") == "1000"; }));
}

TEST_F(SessionCalls, ForkedChildCanOnlyCloseItAndTheParentCarriesOn) {
  const uint64_t lease = owner_.hold("k");
  const auto tag = owner_.started(owner_.incr("n"));
  Process child = Process::fork([&] {
    require(owner_.incr("n") == LARDER_INVALID_ARGUMENT, "incr");
    require(owner_.sync() == LARDER_INVALID_ARGUMENT, "sync");
    require(owner_.fulfil(lease, "child") == LARDER_INVALID_ARGUMENT, "fulfil");
    require(larder_session_next(owner_.session()) == nullptr, "next");
    require(larder_session_spin(owner_.session()) == 0, "spin");
    larder_session_release(owner_.session(), lease);
    owner_.close();
    SessionOwner own(daemon_.socket());
    return own.finish(own.set("child", "v")).status;
  });
  EXPECT_EQ(child.wait(), 0);
  EXPECT_EQ(owner_.await(tag).integer, 1);
  EXPECT_EQ(finish(owner_.fulfil(lease, "parent")).status, LARDER_OK);
}

TEST(SessionRights, ReadOnlySocketAnswersReadsAndRefusesTheRest) {
  const Scratch scratch = Scratch::on_disk();
  const Daemon daemon({"--readonly-socket", scratch / "read-only.sock"});
  require_ok(set(daemon.connect(), "k", "v"));
  SessionOwner owner(scratch / "read-only.sock");
  EXPECT_EQ(owner.finish(owner.get("k")).value, "v");
  EXPECT_EQ(owner.finish(owner.command({"strlen", "k"})).reply, "1");
  EXPECT_EQ(owner.finish(owner.set("k", "w")).status, LARDER_PERMISSION_DENIED);
  EXPECT_EQ(owner.finish(owner.set("k", patterned(2 << 20))).status, LARDER_PERMISSION_DENIED);
  EXPECT_EQ(owner.finish(owner.command({"del", "k"})).status, LARDER_PERMISSION_DENIED);
  EXPECT_EQ(owner.await(owner.ask("absent").tag).status, LARDER_PERMISSION_DENIED);
  EXPECT_EQ(owner.set("k", "w", LARDER_POST), LARDER_OK);
  EXPECT_EQ(owner.finish(owner.sync()).status, LARDER_PERMISSION_DENIED);
  EXPECT_EQ(get(owner.handle(), "k"), "v");
}

}  // namespace
}  // namespace larder::test
