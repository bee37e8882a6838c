// Transactions, against the same commands run one by one.
#include <fmt/format.h>

#include "base/text.hpp"
#include "tests/store/plain_client.hpp"
#include "tests/store/rig.hpp"

namespace larder::unit {
namespace {

using Abort = commands::Commands::Abort;
using RedisCommand = PlainClient::Command;

// A cache and one client, which hears every keyspace event.
class Subject final : public pubsub::Subscriber, private store::Listener {
 public:
  explicit Subject(config::Policy policy = config::Policy::kNoEviction,
                   uint64_t maxmemory = 64 * kMiB)
      : rig(policy, maxmemory) {
    rig.settings.notify_keyspace_events = "AKn";
    rig.commands().channels().subscribe(*this, pubsub::kPattern, "*");
    rig.listen(*this);
  }

  std::string say(const RedisCommand& command) {
    if (rig.commands().operations().transaction() != nullptr) {
      client.execute_nested(command);
    } else {
      while (!client.execute(command)) {
      }
    }
    return client.reply_text();
  }
  Abort transact(const std::function<void()>& body, const Abort& abort = {}) {
    return rig.commands().transact([&](commands::Transaction&) {
      body();
      return abort;
    });
  }
  // As a local reader finds them.
  std::vector<std::optional<Entry>> contents() {
    std::vector<std::optional<Entry>> all(15);
    for (int i = 0; i < 15; ++i) all[i] = rig.read(std::string(1, "abcde"[i % 5]), i / 5);
    return all;
  }

  Rig rig;
  PlainClient client{rig.commands()};
  std::vector<std::string> messages;
  int commits = 0;  // other than expiries and evictions

 private:
  void deliver(Words message) override {
    // A transaction's events wait for its end, whereas a key expires at once.
    if (message[3] != "expired") messages.push_back(std::string(message[2]).append(message[3]));
  }
  void on_commit(std::span<const store::Change> batch) override {
    commits += batch[0].cause != store::Cause::kExpired && batch[0].cause != store::Cause::kEvicted;
  }
};

RedisCommand random_command(shm::Random& random) {
  // K is a key, V a value, N a small number and D a database.
  static const std::vector<std::string> kForms = {
      "set K V",     "set K V px N", "set K V keepttl", "set K V nx get",  "get K",
      "del K",       "del K K K",    "getdel K",        "getex K px N",    "getex K persist",
      "pexpire K N", "pexpire K 0",  "pexpire K N gt",  "persist K",       "pttl K",
      "incr K",      "append K V",   "setrange K N V",  "getrange K 1 N",  "mset K V K V",
      "msetnx K V",  "mget K K",     "exists K K",      "rename K K",      "copy K K db D",
      "move K D",    "delifeq K V",  "keys *",          "scan 0 count 99", "select D",
      "publish K V", "strlen K",     "swapdb D D",      "flushdb",         "flushall"};
  const size_t forms = kForms.size() - (random.below(3) == 0 ? 0 : 3);
  RedisCommand command;
  for (const std::string_view word : split_words(kForms[random.below(forms)])) {
    command.push_back(word == "K"   ? std::string(1, "abcde"[random.below(5)])
                      : word == "V" ? std::string(random.below(8) == 0 ? 5000 : 1, '7')
                      : word == "N" ? std::to_string(1 + random.below(40))
                      : word == "D" ? std::to_string(random.below(3))
                                    : std::string(word));
  }
  return command;
}

// Keys are listed in any order. Listing them also deletes the expired ones, which DBSIZE counts.
std::string comparable_reply(Subject& subject, const RedisCommand& command) {
  std::string reply = subject.say(command);
  if (command[0] != "keys" && command[0] != "scan") return reply;
  std::ranges::sort(reply);
  const std::string drawn = subject.say({"randomkey"});
  return reply + subject.say({"dbsize"}) +
         (drawn == "nil" ? drawn : subject.say({"exists", drawn}));
}

TEST(Transaction, HasTheRepliesEffectsAndEventsOfItsCommands) {
  Subject together;
  Subject apart;
  shm::Random random(together.rig.seed());
  for (int round = 0; round < 1500; ++round) {
    const int commits = together.commits;
    bool is_divided = false;
    ASSERT_FALSE(together.transact([&] {
      for (uint64_t left = random.below(12); left != 0; --left) {
        const RedisCommand command = random_command(random);
        is_divided |= command[0].starts_with("flush") || command[0] == "swapdb";
        const auto run = [&] {
          EXPECT_EQ(comparable_reply(together, command), comparable_reply(apart, command))
              << command[0] << " in round " << round;
        };
        // As a script inside an EXEC does, whether it ends or is stopped.
        random.below(4) == 0 ? void(together.transact(run)) : run();
        if (random.below(4) != 0) continue;
        const int database = together.client.database;
        together.transact(
            [&] {
              for (int i = 0; i < 3; ++i) together.say(random_command(random));
            },
            "stopped");
        together.client.database = database;
      }
      EXPECT_EQ(together.commits, commits);
    }));
    EXPECT_TRUE(is_divided || together.commits <= commits + 1);
    for (Subject* each : {&together, &apart}) {
      each->rig.advance_ms(round % 3);
      for (int i = 0; i < 15; ++i) {
        each->rig.keyspace().find(each->rig.key(std::string(1, "abcde"[i % 5]), i / 5));
      }
    }
    ASSERT_TRUE(together.contents() == apart.contents()) << "round " << round;
    ASSERT_EQ(std::exchange(together.messages, {}), std::exchange(apart.messages, {}));
  }
  EXPECT_TRUE(together.rig.audit());
}

TEST(Transaction, ThatIsGivenUpChangesNothingAndTellsNobody) {
  Subject subject;
  subject.say({"mset", "a", "1", "b", "2"});
  const auto before = subject.contents();
  subject.messages.clear();
  const Abort abort = subject.transact(
      [&] {
        subject.say({"incr", "a"});
        subject.say({"pexpire", "b", "5"});
        subject.say({"publish", "c", "m"});
        subject.say({"swapdb", "0", "1"});
        subject.say({"flushall"});
      },
      "stopped");
  EXPECT_EQ(abort, "stopped");
  EXPECT_TRUE(subject.contents() == before);
  EXPECT_TRUE(subject.messages.empty());
}

class FullOfKeys : public testing::Test {
 protected:
  void SetUp() override {
    while (subject.rig.set("key" + std::to_string(keys), value) == Status::kOk) ++keys;
    subject.messages.clear();
  }

  Subject subject{config::Policy::kNoEviction, 2 * kMiB};
  const std::string value = std::string(1000, 'v');
  int keys = 0;
};

TEST_F(FullOfKeys, ATransactionThatDoesNotFitIsRefusedWhole) {
  const Abort abort = subject.transact([&] {
    subject.say({"del", "key0"});
    subject.say({"set", "a", value + value + value});
  });
  EXPECT_EQ(abort, "OOM command not allowed when used memory > 'maxmemory'.");
  EXPECT_TRUE(subject.rig.read("key0"));
  EXPECT_TRUE(subject.messages.empty());
}

TEST_F(FullOfKeys, AFlushMakesRoomForTheWritesAfterIt) {
  EXPECT_FALSE(subject.transact([&] {
    subject.say({"flushdb"});
    for (int i = 0; i < keys * 9 / 10; ++i) subject.say({"set", "new" + std::to_string(i), value});
  }));
  EXPECT_EQ(subject.rig.keyspace().size(), keys * 9 / 10);
}

TEST_F(FullOfKeys, ARefusalAfterAFlushSaysSo) {
  const Abort abort = subject.transact([&] {
    subject.say({"flushdb"});
    subject.say({"set", "a", std::string(3 * kMiB, 'v')});
  });
  EXPECT_TRUE(abort.value_or("").ends_with("only as far as one of its flushes or swaps."));
  EXPECT_EQ(subject.rig.keyspace().size(), 0);
}

TEST(Transaction, DeletesAndSetsDeadlinesOnAFullTmpfs) {
  for (const size_t size : {10, 1000, 9000}) {
    Subject subject;
    subject.rig.memory.room = kMiB;
    int keys = 0;
    while (subject.rig.set(std::to_string(keys), std::string(size, 'v')) == Status::kOk) ++keys;
    EXPECT_FALSE(subject.transact([&] {
      subject.say({"pexpire", "0", "5"});
      subject.say({"pexpire", "1", "5"});
    }));
    RedisCommand remove = {"del"};
    for (int i = 0; i < 50'000; ++i) remove.push_back(std::to_string(i < 50 ? i : -i));
    EXPECT_EQ(subject.say(remove), "50") << size;
    EXPECT_TRUE(subject.rig.audit());
  }
}

TEST(Transaction, ThatOnlyDeletesEvictsNothingAndIsNeverRefused) {
  for (const auto policy : {config::Policy::kNoEviction, config::Policy::kAllKeysLru}) {
    Subject subject(policy);
    subject.rig.settings.notify_keyspace_events = "";
    subject.rig.fill("", 40'000, 1);
    subject.rig.memory.room = subject.rig.keyspace().segment_size();
    for (int i = 0; subject.rig.keyspace().statistics().evicted == 0; ++i) {
      if (subject.rig.set("other" + std::to_string(i), std::string(1000, 'v')) != Status::kOk)
        break;
    }
    const store::Keyspace::Statistics before = subject.rig.keyspace().statistics();
    const int present = subject.rig.count_present("", 40'000);
    RedisCommand remove = {"del"};
    for (int i = 0; i < 40'000; ++i) remove.push_back(std::to_string(i));
    EXPECT_EQ(subject.say(remove), std::to_string(present));
    EXPECT_EQ(subject.rig.keyspace().statistics().evicted, before.evicted);
    EXPECT_EQ(subject.rig.keyspace().statistics().unrecorded_batches, 1);
    EXPECT_TRUE(subject.rig.audit());
  }
}

TEST_F(FullOfKeys, PersistNeedsNoRoom) {
  subject.say({"expire", "key0", "5"});
  EXPECT_FALSE(subject.transact([&] { subject.say({"persist", "key0"}); }));
  EXPECT_EQ(subject.rig.read("key0"), Entry{value});
}

TEST(Transaction, AKeyThatItRenewsIsNotEvictedForItsOtherWrites) {
  using enum config::Policy;
  for (const auto policy : {kVolatileTtl, kVolatileRandom, kAllKeysS3Fifo}) {
    Subject subject(policy, 2 * kMiB);
    subject.rig.fill("renewed", 6, 1, 1000);
    subject.rig.fill("other", 100, 15'000, 1'000'000);
    EXPECT_FALSE(subject.transact([&] {
      subject.say({"persist", "renewed0"});
      for (int i = 1; i < 6; ++i) subject.say({"expire", "renewed" + std::to_string(i), "86400"});
      subject.say({"set", "long", std::string(1'500'000, 'v')});
    }));
    EXPECT_GT(subject.rig.keyspace().statistics().evicted, 50);
    EXPECT_EQ(subject.rig.count_present("renewed", 6), 6);
  }
}

TEST(Transaction, EvictsAKeyThatItRenewsRatherThanOneThatItPersists) {
  for (const bool is_divided : {false, true}) {
    Subject subject(config::Policy::kVolatileTtl, 2 * kMiB);
    const std::string value(800'000, 'v');
    subject.rig.set("persisted", value, 1000);
    subject.rig.set("other", value, 2000);
    EXPECT_FALSE(subject.transact([&] {
      subject.say({"set", "new", std::string(400'000, 'v')});
      if (is_divided) subject.say({"swapdb", "5", "6"});
      subject.say({"persist", "persisted"});
      if (!is_divided) subject.say({"expire", "other", "5"});
    }));
    EXPECT_TRUE(subject.rig.read("persisted") == Entry{value});
    EXPECT_FALSE(subject.rig.read("other"));
  }
}

TEST(Transaction, SparesTheManyKeysThatItRenewsAtTheHeadOfAQueue) {
  Subject subject(config::Policy::kAllKeysS3Fifo, 4 * kMiB);
  subject.rig.settings.notify_keyspace_events = "";
  subject.rig.fill("renewed", 12'000, 1);
  subject.rig.fill("other", 5000, 500);
  EXPECT_FALSE(subject.transact([&] {
    for (int i = 0; i < 12'000; ++i) subject.say({"expire", "renewed" + std::to_string(i), "60"});
    subject.say({"set", "long", std::string(kMiB, 'v')});
  }));
  EXPECT_GT(subject.rig.keyspace().statistics().evicted, 0);
  EXPECT_EQ(subject.rig.count_present("renewed", 12'000), 12'000);
}

TEST(Transaction, IsRefusedIfOnlyAKeyThatItPersistsCouldMakeRoom) {
  Subject subject(config::Policy::kVolatileLru, 2 * kMiB);
  const std::string value(1'200'000, 'v');
  subject.rig.set("a", value, 1000);
  EXPECT_TRUE(subject.transact([&] {
    subject.say({"persist", "a"});
    subject.say({"set", "b", value});
  }));
  EXPECT_TRUE(subject.rig.read("a"));
}

TEST(Transaction, HoldsAMessageOnceForAllItsPatternsAndOnlySoMany) {
  Subject subject;
  for (int i = 1; i < 400; ++i) {
    subject.rig.commands().channels().subscribe(subject, pubsub::kPattern,
                                                fmt::format("[c{}]*", i));
  }
  const Abort abort = subject.rig.commands().transact([&](commands::Transaction& transaction) {
    subject.say({"publish", "c", std::string(kMiB, 'm')});
    EXPECT_LT(transaction.memory(), 2 * kMiB);
    for (int i = 0; i < 40; ++i) subject.say({"publish", std::string(50'000, 'c'), "m"});
    EXPECT_LT(transaction.memory(), 257 * kMiB);
    return std::nullopt;
  });
  EXPECT_EQ(abort, commands::Transaction::kTooLarge);
  EXPECT_TRUE(subject.messages.empty());
}

}  // namespace
}  // namespace larder::unit
