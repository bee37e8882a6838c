// Requests that take several turns of the loop, and what other clients do between those turns.
#include <cstring>
#include <list>

#include "tests/commands/sliced.hpp"

namespace larder::unit {
namespace {

using enum config::Policy;
using store::Cause;

Sliced::Command set(Rig& rig, const char* name, const std::string& value) {
  return [&rig, name, &value](Operations& operations) {
    return operations.run({.op = Op::kSet, .key = rig.key(name), .value = value});
  };
}

Sliced::Command append(Rig& rig, const char* name, const char* tail) {
  return [&rig, name, tail](Operations& operations) {
    return operations.splice(rig.key(name), std::nullopt, tail);
  };
}

class FullCache : public testing::TestWithParam<config::Policy> {
 protected:
  void SetUp() override { fill_until_it_evicts(rig_); }
  uint64_t evicted() { return rig_.keyspace().statistics().evicted; }

  Rig rig_{GetParam(), 20 * kMiB};
  const std::string value_ = pattern(kLong, 1);
};
INSTANTIATE_TEST_SUITE_P(Slices, FullCache,
                         testing::Values(kAllKeysLru, kAllKeysS3Fifo, kAllKeysRandom,
                                         kVolatileTtl));

TEST_P(FullCache, ALongWriteEvictsALittleEachTurnWhileOthersWrite) {
  const uint64_t at_first = evicted();
  uint64_t before_turn = at_first;
  Sliced write(rig_, set(rig_, "long", value_));
  const Status status = write.finish([&] {
    EXPECT_LT(evicted() - before_turn, 200);
    EXPECT_FALSE(rig_.read("long"));
    EXPECT_EQ(rig_.set("other" + std::to_string(write.turns), "v", 1000), Status::kOk);
    EXPECT_LE(rig_.keyspace().used_memory(), *rig_.settings.maxmemory);
    before_turn = evicted();
  });
  ASSERT_EQ(status, Status::kOk);
  EXPECT_TRUE(holds(rig_, "long", value_));
  EXPECT_NEAR(evicted() - at_first, kLong / 550.0, kLong / 5500.0) << "as many as it needs";
  EXPECT_LE(rig_.keyspace().used_memory(), *rig_.settings.maxmemory);
  EXPECT_TRUE(rig_.audit());
}

TEST_P(FullCache, AnAppendDoesNotEvictWhatItAppendsTo) {
  ASSERT_EQ(rig_.set("long", value_, 60'000), Status::kOk);
  // Now it is the first in line under every ranking.
  rig_.advance_ms(1000);
  for (int i = 0; i < 3 * 42'000; ++i) rig_.get("small" + std::to_string(i % 42'000));
  const std::string tail = pattern(kLong, 2);
  Sliced write(rig_, [&](Operations& operations) {
    return operations.splice(rig_.key("long"), std::nullopt, tail);
  });
  ASSERT_EQ(write.finish(), Status::kOk);
  EXPECT_TRUE(holds(rig_, "long", value_ + tail));
  EXPECT_TRUE(rig_.audit());
}

TEST_P(FullCache, TheOnlyKeyOfADatabaseGrowsInSlicesThoughItIsTheBestVictim) {
  ASSERT_EQ(rig_.set("long", "short", 1000, 1), Status::kOk);
  rig_.advance_ms(100);
  for (int i = 0; i < 42'000; ++i) rig_.get("small" + std::to_string(i));
  Sliced write(rig_, [&](Operations& operations) {
    return operations.splice(rig_.key("long", 1), std::nullopt, value_);
  });
  ASSERT_EQ(write.finish(), Status::kOk);
  EXPECT_GT(write.turns, kLong / 550 / 200);
  EXPECT_EQ(rig_.read("long", 1).value_or(Entry()).value.size(), 5 + kLong);
}

TEST_P(FullCache, LongWritesOfOneKeyEvictForTwoValuesAtMost) {
  const uint64_t at_first = evicted();
  std::list<Sliced> writes;
  for (int i = 0; i < 3; ++i) writes.emplace_back(rig_, set(rig_, "long", value_));
  for (Sliced& write : writes) {
    EXPECT_EQ(write.finish([&] { std::ranges::for_each(writes, &Sliced::take_turn); }),
              Status::kOk);
  }
  EXPECT_LT(evicted() - at_first, 2 * kLong / 550);
  EXPECT_TRUE(rig_.audit());
}

TEST_P(FullCache, WritesThatDoNotFitTogetherAllFinish) {
  const std::string half = pattern(11 * kMiB, 2);
  const auto set_with_ttl = [&](const char* name) {
    return [&, name](Operations& operations) {
      return operations.run({.op = Op::kSet, .key = rig_.key(name), .value = half, .time = 1000});
    };
  };
  Sliced first(rig_, set_with_ttl("first"));
  Sliced second(rig_, set_with_ttl("second"));
  EXPECT_EQ(first.finish([&] { second.take_turn(); }), Status::kOk);
  EXPECT_EQ(second.finish(), Status::kOk);
  EXPECT_NE(static_cast<bool>(holds(rig_, "first", half)),
            static_cast<bool>(holds(rig_, "second", half)));
  EXPECT_LE(rig_.keyspace().used_memory(), *rig_.settings.maxmemory);
  EXPECT_TRUE(rig_.audit());
}

TEST(Slices, ALongWriteThatCannotFitEvictsNothing) {
  Rig rig(kVolatileLru, 16 * kMiB);
  rig.fill("lasting", 12'000, 900);
  rig.fill("passing", 2000, 900, 1000);
  ASSERT_EQ(rig.set("long", "old"), Status::kOk);
  const std::string value = pattern(kLong, 1);
  EXPECT_EQ(Sliced(rig, set(rig, "long", value)).finish(), Status::kOutOfMemory);
  EXPECT_TRUE(holds(rig, "long", "old"));
  EXPECT_EQ(rig.count_present("passing", 2000), 2000);
  EXPECT_TRUE(rig.audit());
}

TEST(Slices, NoWriteIsRefusedForTheSakeOfAnUnfinishedOne) {
  Rig rig(kNoEviction, 10 * kMiB);
  const std::string value = pattern(kLong, 1);
  Sliced write(rig, set(rig, "long", value));
  for (int turn = 0; turn < 4; ++turn) ASSERT_FALSE(write.take_turn());
  rig.fill("small", 8000, 900);
  EXPECT_EQ(write.finish(), Status::kOutOfMemory);
  EXPECT_FALSE(rig.read("long"));
  EXPECT_TRUE(rig.audit());
}

TEST(Slices, NoWriteWaitsForOneThatGetsNoMoreTurns) {
  Rig rig;
  const std::string value = pattern(kLong, 1);
  Sliced stalled(rig, set(rig, "stalled", value));
  ASSERT_FALSE(stalled.take_turn());
  EXPECT_EQ(Sliced(rig, set(rig, "long", value)).finish(), Status::kOk);
  EXPECT_EQ(stalled.finish(), Status::kOk);
  EXPECT_TRUE(holds(rig, "stalled", value));
  EXPECT_TRUE(rig.audit());
}

// As happens to clients that the journal slows.
TEST(Slices, WritesThatWereAllPassedOverFinishInWhateverOrderTheyResume) {
  const std::string value = pattern(kLong, 1);
  std::array<size_t, 3> order = {0, 1, 2};
  do {
    Rig rig;
    std::array<Sliced, 3> paused = {Sliced(rig, set(rig, "a", value)),
                                    Sliced(rig, set(rig, "b", value)),
                                    Sliced(rig, set(rig, "c", value))};
    for (Sliced& each : paused) ASSERT_FALSE(each.take_turn());
    ASSERT_EQ(Sliced(rig, set(rig, "other", value)).finish(), Status::kOk);
    for (int round = 0; round < 1000; ++round) {
      for (const size_t index : order) paused[index].take_turn();
    }
    for (const Sliced& each : paused) EXPECT_EQ(each.status, Status::kOk);
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST(Slices, AWriteThatEndsInItsFirstTurnDelaysNoLaterOne) {
  const std::string value = pattern(kLong, 1);
  const auto turns_of_a_long_write = [&](bool first_client_stays) {
    Rig rig;
    // The value is too short for slices, but with its key the item is long enough to queue.
    const std::string shorter(kLongBytes, 'v');
    EXPECT_EQ(rig.set("room", value), Status::kOk);
    EXPECT_EQ(rig.set("room", ""), Status::kOk);
    std::optional<Sliced> first(std::in_place, rig, set(rig, "first", shorter));
    EXPECT_TRUE(first->take_turn());
    if (!first_client_stays) first.reset();
    Sliced write(rig, set(rig, "long", value));
    EXPECT_EQ(write.finish(), Status::kOk);
    return write.turns;
  };
  EXPECT_EQ(turns_of_a_long_write(true), turns_of_a_long_write(false));
}

TEST(Slices, AClientThatLeavesAfterAnyTurnLeavesNothing) {
  Rig rig;
  const std::string value = pattern(kLong, 1);
  ASSERT_EQ(rig.set("long", value), Status::kOk);
  const uint64_t used = rig.keyspace().used_memory();
  int last_turn = 1;
  for (;; ++last_turn) {
    std::optional<Sliced> write(std::in_place, rig, append(rig, "long", "tail"));
    while (write->turns < last_turn && !write->take_turn()) {
    }
    if (write->status == Status::kOk) break;
    write.reset();
    ASSERT_EQ(rig.keyspace().used_memory(), used) << last_turn;
    ASSERT_TRUE(rig.audit()) << last_turn;
  }
  EXPECT_GT(last_turn, 4);
  EXPECT_TRUE(holds(rig, "long", value + "tail"));
}

TEST(Slices, AKillBetweenTurnsLeavesTheOldValueAndNoLeak) {
  Rig rig;
  ASSERT_EQ(rig.set("long", "old"), Status::kOk);
  const uint64_t used = rig.keyspace().used_memory();
  const std::string value = pattern(kLong, 1);
  Sliced write(rig, set(rig, "long", value));
  write.finish([&] {
    Rig successor;
    const uint64_t size = rig.keyspace().segment_size();
    ASSERT_TRUE(successor.memory.reserve(0, size));
    std::memcpy(static_cast<void*>(&successor.memory.segment()), &rig.memory.segment(), size);
    successor.reopen();
    EXPECT_TRUE(holds(successor, "long", "old"));
    EXPECT_EQ(successor.keyspace().used_memory(), used);
    EXPECT_TRUE(successor.audit());
  });
  EXPECT_GT(write.turns, 3);
}

// The request must come out as if it had begun after the other client's.
TEST(Slices, AnAppendBuildsOnWhatTheKeyHoldsAtItsLastTurn) {
  const std::string old = pattern(kLong, 1);
  const std::string other = pattern(kLong, 2);
  struct Interference {
    const char* name;
    std::function<void(Rig&)> act;
    std::string leaves;
  };
  const std::vector<Interference> interferences = {
      {"set", [&](Rig& rig) { rig.set("long", other); }, other},
      {"shorten", [](Rig& rig) { rig.set("long", "short"); }, "short"},
      {"delete", [](Rig& rig) { rig.run({.op = Op::kDelete, .key = rig.key("long")}); }, ""},
      {"expire", [](Rig& rig) { rig.advance_ms(2000); }, ""},
      {"flush and swap",
       [&](Rig& rig) {
         rig.keyspace().clear(0);
         rig.keyspace().swap(0, 1);
       },
       other},
      {"swap", [](Rig& rig) { rig.keyspace().swap(1, 0); }, other},
      {"another key", [&](Rig& rig) { rig.set("longer", other); }, old}};
  for (const auto& [name, act, leaves] : interferences) {
    for (int turn = 1;; ++turn) {
      Rig rig;
      rig.set("long", old, 1000);
      rig.set("long", other, kNoDeadline, 1);
      Sliced write(rig, append(rig, "long", "tail"));
      ASSERT_EQ(write.finish([&, &act = act] { write.turns == turn ? act(rig) : void(); }),
                Status::kOk);
      if (write.turns <= turn) break;
      ASSERT_TRUE(holds(rig, "long", leaves + "tail")) << name << " after turn " << turn;
      ASSERT_TRUE(rig.audit()) << name << " after turn " << turn;
    }
  }
}

TEST(Slices, EditsOfAValueAtTheThresholdLoseNothing) {
  for (const size_t size : {kLongBytes - 4, kLongBytes - 3, kLongBytes, kLongBytes + 1}) {
    Rig rig;
    std::string value = pattern(size, 1);
    rig.set("long", value);
    const auto set_range = [&](uint64_t offset) {
      value[offset] = '!';
      return [&rig, offset](Operations& operations) {
        return operations.splice(rig.key("long"), offset, "!");
      };
    };
    Sliced first(rig, set_range(0));
    Sliced second(rig, set_range(1));
    EXPECT_EQ(first.finish([&] { second.take_turn(); }), Status::kOk);
    EXPECT_EQ(second.finish(), Status::kOk);
    EXPECT_TRUE(holds(rig, "long", value)) << size;
    EXPECT_TRUE(rig.audit());
  }
}

TEST(Slices, ALongConditionHoldsAtTheLastTurnOrTheWriteFails) {
  const std::string old = pattern(kLong, 1);
  const std::string fresh = pattern(kLong, 2);
  for (const auto& [op, place] :
       {std::pair(Op::kSet, size_t{0}), {Op::kSet, kLong - 1}, {Op::kDelete, 0}}) {
    std::string other = old;
    ++other[place];
    for (int turn = 1;; ++turn) {
      Rig rig;
      rig.set("long", old);
      Sliced write(rig, [&, op = op](Operations& operations) {
        return operations.run({.op = op,
                               .flags = shm::kIfEqual,
                               .key = rig.key("long"),
                               .value = fresh,
                               .extra = old});
      });
      write.finish([&] { write.turns == turn ? void(rig.set("long", other)) : void(); });
      if (write.turns <= turn) {
        EXPECT_GT(turn, 3);
        EXPECT_TRUE(op == Op::kSet ? static_cast<bool>(holds(rig, "long", fresh))
                                   : !rig.read("long"));
        break;
      }
      ASSERT_EQ(write.status, Status::kConditionFailed) << turn;
      ASSERT_TRUE(holds(rig, "long", other)) << turn;
    }
  }
}

TEST(Slices, AReadOfAKeyThatChangesEveryTurnEndsWithOneWholeValue) {
  Rig rig;
  const std::array values = {pattern(kLong, 1), pattern(kLong, 2)};
  rig.set("long", values[0]);
  Sliced read(rig, [&](Operations& operations) {
    return operations.run({.op = Op::kGet, .key = rig.key("long"), .amount = kLong});
  });
  ASSERT_EQ(read.finish([&] { rig.set("long", values[read.turns % 2]); }), Status::kOk);
  EXPECT_EQ(read.turns, store::Reservation::kMaxRestarts + 1);
  EXPECT_TRUE(read.data == values[(read.turns - 1) % 2]);
  EXPECT_EQ(rig.commands().statistics().totals().hits, 1);
}

TEST(Slices, AWriteAfterAFlushFreesOnlyWhatItNeeds) {
  Rig rig(kAllKeysLru, 16 * kMiB);
  fill_until_it_evicts(rig);
  rig.memory.room = rig.keyspace().segment_size();
  rig.keyspace().clear(0);
  rig.fill("another size", 100, 3000);
  EXPECT_GT(rig.keyspace().used_memory(), 14 * kMiB) << "the rest is for the background";
  EXPECT_TRUE(rig.audit());
}

TEST(Slices, RandomKeyNeverGivesAnExpiredKey) {
  Rig rig;
  rig.fill("expired", 30'000, 1, 1);
  rig.fill("alive", 1, 1);
  rig.advance_ms(2);
  rig.clock.us_per_reading = 10;
  int turns = 1;
  std::optional<Reply> reply;
  while (!(reply = rig.commands().operations().random_key(0))) ASSERT_LT(++turns, kMostTurns);
  EXPECT_EQ(reply->data, "alive0");
  EXPECT_GT(turns, 1);
}

}  // namespace
}  // namespace larder::unit
