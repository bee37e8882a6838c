// Collections against their model, and what they cost.
#include <future>

#include "daemon/store/census.hpp"
#include "tests/store/collection_model.hpp"

namespace larder::unit {
namespace {

using shm::Type;

// Returns how many chunks compaction has moved.
uint64_t run_model(Rig& rig, CollectionModel& model, int steps) {
  uint64_t moved = 0;
  for (int done = 1; done <= steps && !testing::Test::HasFailure(); ++done) {
    rig.keyspace().reset_statistics();
    model.step();
    if (model.one_in(20)) rig.engine().step(50);
    moved += rig.keyspace().statistics().moved_chunks;
    if (model.one_in(200)) rig.reopen();
    EXPECT_TRUE(rig.is_within_limits());
    EXPECT_LE(rig.keyspace().segment_size(), store::segment_size_for(*rig.settings.maxmemory));
    if (done % 100 == 0 || done == steps) {
      EXPECT_TRUE(model.holds()) << "after " << done;
    }
  }
  return moved;
}

TEST(Collections, AgreeWithTheModelNearTheLimitOfSmallOnes) {
  Rig rig;
  rig.clock.us_per_reading = 20;
  CollectionModel model(rig);
  model.mix.long_strings_in_1000 = 3;
  run_model(rig, model, 1500);
  EXPECT_EQ(model.refusals, 0);
  rig.run({.op = Op::kClearAll});
  rig.finish_background_work();
  EXPECT_EQ(rig.keyspace().used_memory(), 0);
}

TEST(Collections, AgreeWithTheModelWhileTreesGrowAndShrink) {
  for (const uint64_t scores : {1, 10'000}) {
    Rig rig(config::Policy::kNoEviction, 64 * kMiB, scores);
    rig.clock.us_per_reading = 20;
    CollectionModel model(rig);
    model.mix = {.keys = 6,
                 .names = 20'000,
                 .edits = 400,
                 .removals_in_100 = 5,
                 .scores = scores,
                 .other_commands_in_100 = 1};
    for (int round = 0; round < 20 && model.largest() <= 2500; ++round) run_model(rig, model, 30);
    EXPECT_GT(model.largest(), 2500) << "no tree has three levels";
    model.mix.edits = 1;
    model.mix.removals_in_100 = 50;
    run_model(rig, model, 150);
    model.mix.edits = 400;
    model.mix.removals_in_100 = 95;
    run_model(rig, model, 110);
  }
}

class CollectionsAtTheLimit : public testing::TestWithParam<config::Policy> {};
INSTANTIATE_TEST_SUITE_P(Policies, CollectionsAtTheLimit,
                         testing::Values(config::Policy::kNoEviction, config::Policy::kAllKeysLru,
                                         config::Policy::kAllKeysS3Fifo,
                                         config::Policy::kVolatileRandom,
                                         config::Policy::kVolatileS3Fifo));

TEST_P(CollectionsAtTheLimit, AgreeWithTheModelThroughEvictionAndCompaction) {
  Rig rig(GetParam(), kMiB);
  rig.clock.us_per_reading = 20;
  // So little that nearly every write must move chunks, those of its own collection too.
  rig.memory.room = 84 * shm::kPageSize;
  CollectionModel model(rig);
  model.mix = {.keys = 30,
               .names = 2000,
               .edits = 60,
               .removals_in_100 = 15,
               .long_strings_in_1000 = 40,
               .other_commands_in_100 = 15};
  // Compaction is rare under a policy that cannot evict much, so some seeds need longer.
  uint64_t moved = run_model(rig, model, 600);
  for (int round = 0; round < 100 && moved == 0; ++round) moved += run_model(rig, model, 100);
  EXPECT_GT(moved, 0);
  model.mix.edits = 1;
  run_model(rig, model, 400);
  EXPECT_GT(model.evictions + model.refusals, 0);
}

// Its renames, copies and transactions cross between databases 0 and 1.
TEST(Collections, AgreeWithTheModelUnderALimitForOneDatabase) {
  using enum config::Policy;
  for (const auto& [own, shared] :
       {std::pair(kNoEviction, kAllKeysS3Fifo), {kAllKeysLru, kVolatileLru}}) {
    Rig rig(shared, 2 * kMiB, static_cast<uint64_t>(own));
    rig.clock.us_per_reading = 20;
    rig.settings.databases = {{1, kMiB, own}};
    rig.configure();
    CollectionModel model(rig);
    model.mix = {.keys = 12,
                 .names = 3000,
                 .edits = 120,
                 .removals_in_100 = 5,
                 .long_strings_in_1000 = 400,
                 .other_commands_in_100 = 30};
    run_model(rig, model, 400);
    EXPECT_GT(model.evictions, 0);
    EXPECT_GT(model.refusals, 0);
  }
}

class LargeSet : public testing::Test {
 protected:
  static constexpr store::Event kEvent{'s', "sadd"};

  Status add(std::string_view key, int first, int count) {
    commands::Editor editor(operations(), rig.key(key), operations().find(rig.key(key)),
                            Type::kSet);
    for (int i = first; i < first + count; ++i) editor->put("member:" + std::to_string(i));
    return editor.commit(kEvent).status;
  }
  size_t size_of(std::string_view key) {
    return operations().collection_of(operations().find(rig.key(key))).size();
  }
  shm::BucketVisit begin_reading(std::string_view key) {
    shm::BucketVisit visit(rig.memory.segment());
    const uint64_t hash = rig.key(key).hash;
    shm::Found found;
    visit.locate(0, hash);
    EXPECT_EQ(shm::look_up(visit, key, hash, nullptr, 0, found), shm::Lookup::kFound);
    return visit;
  }
  commands::Operations& operations() { return rig.commands().operations(); }

  Rig rig{config::Policy::kAllKeysLru, kMiB};
};

TEST_F(LargeSet, AWriteCopiesOneLeafOrItsPaths) {
  ASSERT_EQ(add("set", 0, 40'000), Status::kOk);
  const store::Key key = rig.key("set");
  commands::Editor editor(operations(), key, operations().find(key), Type::kSet);
  editor->put("one more");
  EXPECT_LT(editor->cost_under(key).bytes, editor->has_lone_leaf() ? 1200 : 4096);
  editor->put("and another");
  EXPECT_FALSE(editor->has_lone_leaf());
  EXPECT_LT(editor->cost_under(key).bytes, 8192);
}

TEST_F(LargeSet, IsNeverEvictedForItsOwnWrite) {
  rig.fill("other", 100, 1000);
  int members = 0;
  for (; add("set", members, 500) == Status::kOk; members += 500) ASSERT_LT(members, 100'000);
  EXPECT_EQ(size_of("set"), members);
  EXPECT_GT(members, 50'000);
  EXPECT_LT(rig.count_present("other", 100), 20);
  EXPECT_TRUE(rig.audit());
}

TEST_F(LargeSet, IsRenamedWithoutRoomForASecondCopy) {
  ASSERT_EQ(add("set", 0, 50'000), Status::kOk);
  ASSERT_GT(rig.keyspace().used_memory(), kMiB / 2 + 96 * 1024);
  EXPECT_EQ(
      operations().transfer(rig.key("set"), rig.key("new"), store::Cause::kRename, true).status,
      Status::kOk);
  EXPECT_EQ(size_of("new"), 50'000);
  EXPECT_TRUE(rig.audit());
}

TEST_F(LargeSet, IsFreedInTheBackgroundButCountsNoLonger) {
  ASSERT_EQ(add("set", 0, 40'000), Status::kOk);
  rig.finish_background_work();
  const uint64_t in_heap = rig.keyspace().heap().used();
  rig.run({.op = Op::kDelete, .key = rig.key("set")});
  EXPECT_GT(rig.keyspace().heap().used(), in_heap - 4096);
  EXPECT_LE(rig.keyspace().used_memory(), 3 * shm::kPageSize);
  rig.finish_background_work();
  EXPECT_EQ(rig.keyspace().heap().used(), rig.keyspace().used_memory());
}

TEST_F(LargeSet, AReaderStartsAgainIfCompactionMovesANode) {
  rig.settings.maxmemory = 64 * kMiB;
  rig.settings.maxmemory_policy = config::Policy::kNoEviction;
  rig.configure();
  // Their nodes share pages, so the second one leaves gaps in all of them.
  for (int first = 0; first < 20'000; first += 20) {
    ASSERT_EQ(add("set", first, 20), Status::kOk);
    ASSERT_EQ(add("doomed", first, 20), Status::kOk);
  }
  rig.run({.op = Op::kDelete, .key = rig.key("doomed")});
  rig.memory.room = rig.keyspace().segment_size();
  const auto places = [&] {
    std::vector<const char*> names;
    operations().collection_of(operations().find(rig.key("set"))).for_each([&](const auto& member) {
      names.push_back(member.name.bytes().data());
      return true;
    });
    return names;
  };
  int moves = 0;
  for (int i = 0; moves < 3 && i < 200; ++i) {
    const shm::BucketVisit visit = begin_reading("set");
    const std::vector<const char*> before = places();
    rig.set(std::to_string(i), std::string(30'000, 'x'), kNoDeadline, /*database=*/1);
    if (places() == before) continue;
    ++moves;
    EXPECT_FALSE(visit.saw_whole_items());
  }
  EXPECT_EQ(moves, 3);
}

TEST_F(LargeSet, AReaderStartsAgainIfALeafIsReplaced) {
  ASSERT_EQ(add("set", 0, 5000), Status::kOk);
  const store::Ref head = rig.keyspace().find(rig.key("set")).item();
  bool kept_its_head = false;
  for (int member = 5000; member < 5010; ++member) {
    const shm::BucketVisit visit = begin_reading("set");
    ASSERT_EQ(add("set", member, 1), Status::kOk);
    EXPECT_FALSE(visit.saw_whole_items());
    kept_its_head |= rig.keyspace().find(rig.key("set")).item() == head;
  }
  EXPECT_TRUE(kept_its_head);
}

TEST_F(LargeSet, ASegmentWithADamagedNodeIsRefused) {
  ASSERT_EQ(add("set", 0, 5000), Status::kOk);
  const shm::Roots roots = shm::roots_of(rig.keyspace().view(rig.keyspace().find(rig.key("set"))));
  auto* children = shm::at<shm::Child>(rig.memory.segment(), roots.trees[shm::kByName] + 1);
  children[1].ref = children[0].ref;
  EXPECT_THROW(rig.reopen(), std::runtime_error);
}

// As after a kill in a transaction that has renamed and edited it, in a table that threads share.
TEST_F(LargeSet, TwoThreadsCanClaimVersionsThatShareParts) {
  rig.settings.maxmemory = 64 * kMiB;
  rig.configure();
  ASSERT_EQ(add("old", 0, 100'000), Status::kOk);
  auto& heap = const_cast<store::Heap&>(rig.keyspace().heap());
  const shm::ItemView old_head = rig.keyspace().view(rig.keyspace().find(rig.key("old")));
  store::Revision revision(heap);
  revision.start_from(rig.key("old"), old_head);
  for (int i = 0; i < 200; ++i) revision.put(std::to_string(i));
  ASSERT_TRUE(heap.provide(100));
  const shm::ItemView new_head =
      store::view_item(heap, revision.build(heap, rig.key("new"), kNoDeadline, 0));
  for (int round = 0; round < 200; ++round) {
    store::Census census(rig.memory.segment().high_water);
    const auto claim = [&](const shm::ItemView& head) {
      return store::claim_parts(heap, census, head, store::Leeway::kSharedParts);
    };
    std::future<bool> other = std::async(std::launch::async, claim, old_head);
    ASSERT_TRUE(claim(new_head));
    ASSERT_TRUE(other.get());
  }
}

class NoRoomLeft : public testing::Test {
 protected:
  template <class Edit>
  Status edit(Type type, Edit edit) {
    commands::Operations& operations = rig.commands().operations();
    commands::Editor editor(operations, rig.key("key"), operations.find(rig.key("key")), type);
    edit(*editor);
    return editor.commit({'g', "edit"}).status;
  }
  void leave_no_room() {
    rig.settings.maxmemory = rig.keyspace().used_memory();
    rig.configure();
  }

  Rig rig;
};

TEST_F(NoRoomLeft, TakesRemovalsAndOverwritesWhenTheNextKeyWouldGrowItsTable) {
  rig.set("ballast", std::string(kMiB, 'x'));
  ASSERT_EQ(edit(Type::kSet, [](auto& set) { set.put("one"), set.put("two"); }), Status::kOk);
  for (int i = 0; rig.keyspace().dict(0).pages_to_grow(1) == 0; ++i) rig.set(std::to_string(i), "");
  leave_no_room();
  EXPECT_EQ(edit(Type::kSet, [](auto& set) { set.remove("one"); }), Status::kOk);
  EXPECT_EQ(rig.set("0", "x"), Status::kOk);
  EXPECT_EQ(rig.set("new", ""), Status::kOutOfMemory);
  EXPECT_TRUE(rig.audit());
}

TEST_F(NoRoomLeft, LetsTheFirstElementOfAListBePopped) {
  for (int length = 2; length < 20; ++length) {
    rig.run({.op = Op::kDelete, .key = rig.key("key")});
    rig.settings.maxmemory = 2 * kMiB;
    rig.configure();
    rig.set("ballast", std::string(kMiB, 'x'));
    const auto push_all = [&](auto& list) {
      for (int i = 0; i < length; ++i) list.insert_at(i, "ab");
    };
    ASSERT_EQ(edit(Type::kList, push_all), Status::kOk);
    leave_no_room();
    EXPECT_EQ(edit(Type::kList, [](auto& list) { list.remove_range(0, 1); }), Status::kOk);
  }
}

TEST(ScoreOrders, CompareAsScoresDo) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  uint64_t last = 0;
  for (const double score :
       {-kInfinity, -1e300, -1.5, -5e-324, 0.0, 5e-324, 1.0, 1e300, kInfinity}) {
    EXPECT_LT(std::exchange(last, shm::order_of_score(score)), shm::order_of_score(score));
    EXPECT_EQ(shm::score_of_order(last), score);
  }
  EXPECT_EQ(shm::order_of_score(-0.0), shm::order_of_score(0.0));
}

}  // namespace
}  // namespace larder::unit
