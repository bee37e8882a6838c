// A database with a limit of its own, in the cases that the random model seldom comes upon.
#include "tests/commands/sliced.hpp"
#include "tests/store/plain_client.hpp"

namespace larder::unit {
namespace {

class DatabaseLimits : public testing::Test {
 protected:
  using enum config::Policy;

  void divide(std::vector<config::DatabaseLimit> limits) {
    rig.settings.databases = std::move(limits);
    rig.configure();
  }
  // Writes about this many bytes, in keys of 1 KiB.
  void write(int database, uint64_t bytes, const std::string& prefix = "key") {
    rig.fill(prefix, static_cast<int>(bytes / 1024), 980, kNoDeadline, database);
  }
  void fill_until_refused(int database, int64_t ttl = kNoDeadline) {
    for (int i = 0; rig.set(std::to_string(i), std::string(980, 'v'), ttl, database) == Status::kOk;
         ++i) {
      ASSERT_LT(i, 100'000);
    }
  }
  uint64_t evicted(int database) { return rig.keyspace().statistics().evicted_in[database]; }
  std::string ask(int database, const PlainClient::Command& command) {
    PlainClient client(rig.commands());
    client.database = database;
    while (!client.execute(command)) {
    }
    return client.reply_text();
  }
  bool refuses(int database, const PlainClient::Command& command, std::string_view cause) {
    const std::string reply = ask(database, command);
    return reply.starts_with("-OOM command not allowed") && reply.find(cause) != std::string::npos;
  }
  // A request that takes several turns.
  Sliced long_set(int database, const std::string& value) {
    rig.clock.us_per_reading = 100;
    return {
        rig, [this, database, &value](Operations& operations) {
          return operations.run({.op = Op::kSet, .key = rig.key("long", database), .value = value});
        }};
  }

  void TearDown() override { EXPECT_TRUE(rig.audit()); }

  Rig rig{kAllKeysLru, 4 * kMiB};
};

TEST_F(DatabaseLimits, AFullDatabaseTakesOverwritesAndSaysWhichLimitRefusesTheRest) {
  divide({{1, kMiB, kNoEviction}});
  write(0, 5 * kMiB);
  const uint64_t others = rig.keyspace().size();
  fill_until_refused(1);
  EXPECT_GT(rig.keyspace().used_memory(1), kMiB - 2048);
  EXPECT_EQ(rig.keyspace().dict(0).size(), others);
  EXPECT_EQ(rig.set("0", std::string(980, 'w'), kNoDeadline, 1), Status::kOk);
  EXPECT_TRUE(refuses(1, {"set", "new", std::string(2000, 'v')}, "database 1's maxmemory (1.00M)"));
  EXPECT_TRUE(refuses(1, {"set", "new", std::string(kMiB, 'v')}, "larger than database 1's"));
  EXPECT_TRUE(refuses(0, {"set", "new", std::string(3 * kMiB, 'v')}, "tables leave (3.00M)"));
  EXPECT_EQ(rig.keyspace().statistics().refused_in[1], 3);
  EXPECT_EQ(rig.keyspace().statistics().refused_in[0], 1);
  EXPECT_TRUE(rig.is_within_limits());
}

TEST_F(DatabaseLimits, AnOverwriteNeedsNoRoomForTheTableToGrow) {
  const int keys = shm::kBucketsPerPage * store::Dict::kMaxLoad;
  rig.fill("key", keys, 300, kNoDeadline, 1);
  divide({{1, rig.keyspace().used_memory(1) + 1000, kNoEviction}});
  EXPECT_EQ(rig.set("key0", std::string(300, 'w'), kNoDeadline, 1), Status::kOk);
  EXPECT_EQ(rig.set("new", "v", kNoDeadline, 1), Status::kOutOfMemory);
  EXPECT_TRUE(rig.is_within_limits());
}

TEST_F(DatabaseLimits, ExpiredAndFlushedKeysMakeRoomAtOnce) {
  divide({{1, kMiB, kNoEviction}});
  write(0, 5 * kMiB);
  const uint64_t evicted_before = evicted(0);
  fill_until_refused(1, 10);
  rig.advance_ms(11);
  write(1, 800 * 1024);
  ask(1, {"flushdb"});
  write(1, 800 * 1024, "again");
  EXPECT_EQ(evicted(0), evicted_before);
  EXPECT_TRUE(rig.is_within_limits());
}

TEST_F(DatabaseLimits, ARefusedTransactionEvictsFromNoDatabase) {
  divide({{1, kMiB, kAllKeysLru}, {2, kMiB, kNoEviction}});
  write(1, 2 * kMiB);
  fill_until_refused(2);
  const uint64_t keys = rig.keyspace().size();
  const std::string value(50'000, 'v');
  const auto write_both = [&] {
    return rig.commands().transact([&](commands::Transaction&) {
      for (const int database : {1, 2}) rig.set("new", value, kNoDeadline, database);
      return commands::Commands::Abort();
    });
  };
  EXPECT_TRUE(write_both());
  EXPECT_EQ(rig.keyspace().size(), keys);
  EXPECT_EQ(rig.keyspace().statistics().refused_in[1], 0);

  ask(2, {"flushdb"});
  EXPECT_FALSE(write_both());
  EXPECT_TRUE(rig.read("new", 1) && rig.read("new", 2));
  EXPECT_TRUE(rig.is_within_limits());
}

TEST_F(DatabaseLimits, AMovedCollectionCountsWholeInItsNewDatabase) {
  divide({{1, kMiB, kNoEviction}, {2, kMiB, kAllKeysLru}});
  for (int i = 0; i < 600; ++i) ask(0, {"rpush", "list", std::string(980, 'v')});
  write(1, 600 * 1024);
  write(2, 600 * 1024);
  EXPECT_TRUE(refuses(0, {"move", "list", "1"}, "database 1's"));
  EXPECT_EQ(ask(0, {"move", "list", "2"}), "1");
  EXPECT_EQ(ask(2, {"llen", "list"}), "600");
  EXPECT_GT(evicted(2), 200);
  EXPECT_TRUE(rig.is_within_limits());
}

// The other databases hold the memory that the new limit sets aside, and have yet to give it up.
TEST_F(DatabaseLimits, ANewLimitCanBeUsedAtOnce) {
  write(0, 5 * kMiB);
  divide({{1, kMiB, kAllKeysLru}, {2, kMiB, kNoEviction}});
  write(1, 850 * 1024);
  write(2, 850 * 1024);
  EXPECT_EQ(evicted(1), 0);
  EXPECT_LE(rig.keyspace().used_memory(), 4 * kMiB);
  rig.finish_background_work();
  EXPECT_TRUE(rig.is_within_limits());
  EXPECT_GT(rig.keyspace().used_memory(0), 2 * kMiB - 2048);
}

TEST_F(DatabaseLimits, LoweringALimitEvictsOnlyWhatItsPolicyAllows) {
  divide({{1, 2 * kMiB, kNoEviction}, {2, kMiB, kAllKeysLru}});
  fill_until_refused(1);
  write(2, 850 * 1024);
  write(0, 850 * 1024);
  // Database 1 keeps its 2 MiB, so the shared databases must make do with less than their share.
  rig.settings.maxmemory = 3 * kMiB + kMiB / 2;
  divide({{1, kMiB, kNoEviction}, {2, kMiB, kAllKeysLru}});
  rig.finish_background_work();
  EXPECT_LE(rig.keyspace().used_memory(), *rig.settings.maxmemory);
  EXPECT_EQ(evicted(1) + evicted(2), 0);
  EXPECT_GT(evicted(0), 0);
  EXPECT_EQ(rig.set("new", "v", kNoDeadline, 1), Status::kOutOfMemory);
  // However much they write, database 2 can still grow to its limit.
  ask(2, {"flushdb"});
  write(0, kMiB, "more");
  write(2, 850 * 1024);
  EXPECT_EQ(evicted(2), 0);

  divide({{1, kMiB, kAllKeysRandom}, {2, kMiB, kAllKeysLru}});
  rig.finish_background_work();
  EXPECT_TRUE(rig.is_within_limits());
  EXPECT_EQ(evicted(2), 0);
}

TEST_F(DatabaseLimits, ALongWriteKeepsTheRoomThatItHasMadeInItsDatabase) {
  rig.settings.maxmemory = 24 * kMiB;
  divide({{1, 10 * kMiB, kAllKeysLru}});
  write(1, 11 * kMiB);
  const std::string value = pattern(kLong, 1);
  Sliced request = long_set(1, value);
  while (!request.take_turn()) {
    // These would use up that room faster than it is made.
    write(1, 200 * 1024, std::to_string(request.turns) + ":");
    ASSERT_TRUE(rig.is_within_limits());
    ASSERT_LT(request.turns, 300);
  }
  EXPECT_EQ(request.status, Status::kOk);
  EXPECT_GT(request.turns, 10);
  EXPECT_TRUE(rig.read("long", 1).value().value == value);
  EXPECT_TRUE(rig.is_within_limits());
}

TEST_F(DatabaseLimits, ALongWriteMeetsTheLimitsAsTheyAreAtItsLastTurn) {
  rig.settings.maxmemory = 16 * kMiB;
  const std::vector<config::DatabaseLimit> limits{{1, 8 * kMiB, kAllKeysLru}};
  divide(limits);
  write(1, 9 * kMiB);
  const std::string value = pattern(kLong, 1);
  Sliced request = long_set(1, value);
  for (const auto& next : {{}, limits}) {
    ASSERT_FALSE(request.take_turn());
    divide(next);
    EXPECT_EQ(rig.keyspace().used_memory(), rig.keyspace().used_memory(1)) << "room is still held";
  }
  EXPECT_EQ(request.finish(), Status::kOk);
  EXPECT_TRUE(rig.is_within_limits());
  EXPECT_EQ(rig.keyspace().used_in_partition(1), rig.keyspace().used_memory(1));
  EXPECT_EQ(rig.keyspace().shared_used_memory(), 0);
}

// An overwrite needs pages for the new value beside the old, and those belong to no partition.
TEST_F(DatabaseLimits, NoKeyIsEvictedForThePagesThatAnotherDatabaseHasGathered) {
  rig.settings.maxmemory = 24 * kMiB;
  divide({{1, 4 * kMiB, kAllKeysLru}});
  const std::string value = pattern(kLong, 1);
  write(0, 13 * kMiB);
  ASSERT_EQ(rig.set("long", value), Status::kOk);
  Sliced request = long_set(0, value);
  while (rig.keyspace().heap().held_pages() < kLong / shm::kPageSize) {
    ASSERT_FALSE(request.take_turn());
  }
  write(1, 3 * kMiB + kMiB / 2);
  EXPECT_EQ(request.finish(), Status::kOk);
  EXPECT_EQ(evicted(1), 0);
  EXPECT_TRUE(rig.is_within_limits());
}

TEST_F(DatabaseLimits, ASmallWriteInATransactionDoesNotPayForALargeOne) {
  rig.settings.maxmemory = 24 * kMiB;
  divide({{1, 4 * kMiB, kAllKeysLru}});
  const std::string value(9 * kMiB, 'v');
  write(1, 3 * kMiB + kMiB / 2);
  write(0, 10 * kMiB);
  ASSERT_EQ(rig.set("long", value), Status::kOk);
  EXPECT_FALSE(rig.commands().transact([&](commands::Transaction&) {
    rig.set("long", value);
    rig.set("short", "v", kNoDeadline, 1);
    return commands::Commands::Abort();
  }));
  EXPECT_GT(evicted(0), 0);
  EXPECT_EQ(evicted(1), 0);
}

TEST_F(DatabaseLimits, WritesElsewhereDoNotMakeALongWriteHoldTheLoop) {
  rig.settings.maxmemory = 16 * kMiB;
  divide({{1, 2 * kMiB, kNoEviction}, {2, kMiB, kAllKeysLru}});
  write(0, 14 * kMiB);
  write(2, 2 * kMiB);
  const std::string value = pattern(kLong, 1);
  Sliced request = long_set(0, value);
  for (int turn = 0;; ++turn) {
    const uint64_t before = evicted(0);
    const bool finished = request.take_turn();
    ASSERT_LT(evicted(0) - before, 500) << "in turn " << turn;
    if (finished) break;
    for (const int database : {1, 2}) {
      rig.fill(std::to_string(turn % 17) + ":", 100, 980, kNoDeadline, database);
    }
  }
  EXPECT_EQ(request.status, Status::kOk);
}

TEST_F(DatabaseLimits, ADatabaseThatIsOverItsLimitCanBeTrimmed) {
  rig.settings.maxmemory = 32 * kMiB;
  divide({});
  PlainClient::Command push(1002, std::string(200, 'v'));
  push[0] = "rpush";
  push[1] = "list";
  for (int i = 0; i < 40; ++i) ask(1, push);
  divide({{1, kMiB, kNoEviction}});
  EXPECT_EQ(ask(1, {"ltrim", "list", "0", "5999"}), "OK");
  EXPECT_EQ(ask(1, {"llen", "list"}), "6000");
}

TEST_F(DatabaseLimits, ReadsCountUnderItsPolicyThoughTheTopLevelOneIgnoresThem) {
  for (const config::Policy policy : {kAllKeysLfu, kAllKeysS3Fifo}) {
    rig.settings.maxmemory_policy = kNoEviction;
    divide({{1, kMiB, policy}});
    ask(1, {"flushdb"});
    write(1, 50 * 1024, "hot");
    for (int read = 0; read < 500; ++read) rig.get("hot" + std::to_string(read % 50), 1);
    rig.advance_ms(10);
    write(1, 3 * kMiB);
    EXPECT_EQ(rig.count_present("hot", 50, 1), 50);
  }
}

TEST_F(DatabaseLimits, OnlyTheDatabasesUnderS3FifoPayForItsQueues) {
  divide({{1, kMiB, kNoEviction}});
  write(0, 100 * 1024);
  write(1, 100 * 1024);
  const uint64_t shared = rig.keyspace().used_memory(0);
  const uint64_t own = rig.keyspace().used_memory(1);
  rig.settings.maxmemory_policy = kAllKeysS3Fifo;
  rig.configure();
  EXPECT_EQ(rig.keyspace().used_memory(0), shared + 1600);
  EXPECT_EQ(rig.keyspace().used_memory(1), own);
  EXPECT_EQ(rig.keyspace().used_memory(), shared + 1600 + own);
}

}  // namespace
}  // namespace larder::unit
