// DELMATCH turn by turn, with other clients' requests in between.
#include "tests/commands/sliced.hpp"
#include "tests/store/plain_client.hpp"

namespace larder::unit {
namespace {

class ProgressCounter final : public PlainClient {
 public:
  using PlainClient::PlainClient;
  void report_progress() override { ++reports; }

  int reports = 0;
};

class DeleteMatching : public testing::Test {
 protected:
  static constexpr int kKeys = 2000;

  // Calls `between_turns` with the number of turns so far, and gives the reply.
  std::string run(const std::function<void(int)>& between_turns,
                  const PlainClient::Command& command = {"delmatch", "old*"}) {
    rig_.clock.us_per_reading = 20;
    for (turns_ = 1; !deleter_->execute(command); ++turns_) {
      if (turns_ == kMostTurns) return "it does not end";
      between_turns(turns_);
    }
    EXPECT_GT(turns_, 10);
    EXPECT_TRUE(rig_.audit());
    return deleter_->reply_text();
  }

  void other(const PlainClient::Command& command) { ASSERT_TRUE(other_->execute(command)); }
  uint32_t buckets() { return rig_.keyspace().dict(0).bucket_count(); }

  // The other client asks for a lease, and later stores its value.
  void lease(const std::string& name, int64_t token, int database = 0) {
    const shm::LeaseTerms terms{60'000, 0, 0};
    rig_.commands().execute(*other_,
                            {.op = Op::kLease,
                             .key = rig_.key(name, database),
                             .value = {reinterpret_cast<const char*>(&terms), sizeof terms},
                             .amount = token});
    ASSERT_EQ(other_->status, Status::kMiss);
  }
  Status fulfil(const std::string& name, int64_t token, int database = 0) {
    rig_.commands().execute(
        *other_,
        {.op = Op::kFulfil, .key = rig_.key(name, database), .value = "v", .amount = token});
    return other_->status;
  }

  Rig rig_;
  std::shared_ptr<ProgressCounter> deleter_ = std::make_shared<ProgressCounter>(rig_.commands());
  std::shared_ptr<PlainClient> other_ = std::make_shared<PlainClient>(rig_.commands());
  int turns_ = 0;
};

TEST_F(DeleteMatching, EachTurnDeletesALittleAndReportsProgress) {
  rig_.fill("old", kKeys, 1);
  uint64_t left = kKeys;
  EXPECT_EQ(run([&](int) {
              const uint64_t before = std::exchange(left, rig_.keyspace().size());
              EXPECT_LT(before - left, 200);
            }),
            std::to_string(kKeys));
  EXPECT_EQ(deleter_->reports, turns_);
}

TEST_F(DeleteMatching, MissesNoKeyWhileTheTableGrows) {
  rig_.fill("old", kKeys, 1);
  const uint32_t at_first = buckets();
  EXPECT_EQ(run([&](int turn) {
              if (turn <= 10) rig_.fill("new" + std::to_string(turn) + ':', kKeys / 2, 1);
            }),
            std::to_string(kKeys));
  EXPECT_GT(buckets(), 4 * at_first);
  EXPECT_EQ(rig_.keyspace().size(), 5 * kKeys);
}

TEST_F(DeleteMatching, MissesNoKeyWhileTheTableShrinks) {
  rig_.fill("old", kKeys, 1);
  rig_.fill("other", 8 * kKeys, 1);
  const uint32_t at_first = buckets();
  EXPECT_EQ(run([&](int turn) {
              if (turn != 20) return;
              for (int i = 0; i < 8 * kKeys; ++i) other({"del", "other" + std::to_string(i)});
              rig_.finish_background_work();
              EXPECT_LT(buckets(), at_first / 2);
            }),
            std::to_string(kKeys));
  EXPECT_EQ(rig_.keyspace().size(), 0);
}

TEST_F(DeleteMatching, ClearsTheKeysThatASwapBringsAndLeavesThoseThatItTakes) {
  rig_.fill("old", kKeys, 1);
  rig_.fill("old", kKeys, 1, kNoDeadline, 1);
  int taken = 0;
  run([&](int turn) {
    if (turn != 5) return;
    taken = rig_.count_present("old", kKeys);
    other({"swapdb", "0", "1"});
  });
  EXPECT_EQ(rig_.count_present("old", kKeys), 0);
  EXPECT_GT(taken, 0);
  EXPECT_EQ(rig_.count_present("old", kKeys, 1), taken);
}

TEST_F(DeleteMatching, EndsThoughEveryTurnIsFollowedByASwap) {
  rig_.fill("old", kKeys, 1);
  rig_.fill("old", kKeys, 1, kNoDeadline, 1);
  run([&](int) { other({"swapdb", "0", "1"}); });
  EXPECT_EQ(rig_.count_present("old", kKeys), 0);
}

TEST_F(DeleteMatching, NoValueThatWasBeingComputedOutlivesIt) {
  constexpr int kLeases = 500;
  rig_.fill("old", kKeys, 1);
  const auto name = [](int token) { return "old, absent " + std::to_string(token); };
  for (int token = 1; token <= kLeases; ++token) lease(name(token), token);
  int token = 0;
  int stored = 0;
  run([&](int) {
    ++token;
    stored += static_cast<int>(fulfil(name(token), token) == Status::kOk);
  });
  EXPECT_GT(stored, 0) << "none came before its lease was ended";
  ASSERT_LT(token, kLeases);
  while (++token <= kLeases) EXPECT_EQ(fulfil(name(token), token), Status::kConditionFailed);
  EXPECT_EQ(rig_.keyspace().size(), 0);
}

TEST_F(DeleteMatching, OtherLeasesStand) {
  rig_.fill("old", kKeys, 1);
  const std::string too_long_to_keep = "old" + std::string(5000, 'x');
  lease("unmatched", 1);
  lease("old, elsewhere", 2, /*database=*/1);
  lease("old, spared", 3);
  lease(too_long_to_keep, 4);
  run(
      [&](int turn) {
        if (turn == 5) lease("old, but asked for later", 5);
      },
      {"delmatch", "old*", "except", "*spared"});
  EXPECT_EQ(fulfil("unmatched", 1), Status::kOk);
  EXPECT_EQ(fulfil("old, elsewhere", 2, /*database=*/1), Status::kOk);
  EXPECT_EQ(fulfil("old, spared", 3), Status::kOk);
  EXPECT_EQ(fulfil(too_long_to_keep, 4), Status::kConditionFailed);
  EXPECT_EQ(fulfil("old, but asked for later", 5), Status::kOk);
}

}  // namespace
}  // namespace larder::unit
