// Each kind of operation, killed at every crash point. Writer::kill_everywhere() says what must
// hold; the expectations here show that the operation took the branch that the test is named for.
#include <gtest/gtest.h>

#include "tests/persistence/crash/writer.hpp"

namespace larder::crash {
namespace {

using shm::Bucket;
using shm::kBucketsPerPage;
using shm::kNoDeadline;
using shm::Ref;
using store::Change;
using store::Dict;
using Names = std::vector<std::string>;

// No two pieces of it are alike.
std::string text(size_t size, char first = 'a') {
  std::string bytes(size, first);
  for (size_t i = 0; i < size; ++i) bytes[i] = static_cast<char>(first + i % 23);
  return bytes;
}

class Crash : public testing::Test {
 protected:
  // New keys whose hashes have these bits under the mask.
  Names names(size_t count, uint64_t mask = 0, uint64_t bits = 0) {
    Names found;
    while (found.size() < count) {
      const std::string name = std::to_string(next_name_++);
      if ((writer.key(name).hash & mask) == bits) found.push_back(name);
    }
    return found;
  }

  Names fill(Names keys, size_t value_size = 4, int64_t deadline = kNoDeadline, int database = 0) {
    for (const std::string& name : keys) {
      writer.put(name, text(value_size, name.back()), deadline, database);
    }
    return keys;
  }

  void kill_change(const std::function<void()>& operation) { writer.kill_change(operation); }

  // Writes, with no more memory to be had, until that takes a compaction.
  void kill_compaction() {
    writer.memory.full = true;
    while (writer.keyspace().statistics().moved_chunks == 0) {
      kill_change([&] { fill(names(1), 3000); });
    }
  }

  Change put(std::string_view name, std::string_view value, int database = 0) const {
    return {.key = writer.key(name, database), .value = value, .deadline = 500};
  }
  Change removal(std::string_view name) const {
    return {.kind = Change::kRemove, .key = writer.key(name)};
  }

  Change new_deadline(std::string_view name, int64_t deadline) const {
    return {.kind = Change::kDeadline, .key = writer.key(name), .deadline = deadline};
  }

  Ref overflow(uint32_t home) const { return writer.dict().bucket(home).overflow; }
  uint32_t buckets() const { return writer.dict().bucket_count(); }
  std::vector<Ref> items(const Names& keys) const {
    std::vector<Ref> refs;
    for (const std::string& name : keys) refs.push_back(writer.find(name).item());
    return refs;
  }

  Writer writer;

 private:
  int next_name_ = 0;
};

TEST_F(Crash, FirstInsert) {
  kill_change([&] { writer.put("key", "value", 100); });
  EXPECT_EQ(buckets(), 1);
}

TEST_F(Crash, InsertOverwriteAndDelete) {
  fill(names(3));
  kill_change([&] { writer.put("key", "old"); });
  kill_change([&] { writer.put("key", "new", 100); });
  kill_change([&] { writer.remove("key"); });
}

TEST_F(Crash, ChainedValuesAndKeys) {
  for (const std::string& name : {text(3), text(5000)}) {
    kill_change([&] { writer.put(name, text(10'000)); });
    EXPECT_TRUE(writer.keyspace().view(writer.find(name)).chained());
    kill_change([&] { writer.put(name, text(20'000, 'A'), 100); });
    kill_change([&] { writer.remove(name); });
  }
}

TEST_F(Crash, DeadlineChange) {
  writer.put("key", "value");
  for (const int64_t deadline : {int64_t{200}, int64_t{100}, kNoDeadline}) {
    kill_change(
        [&] { writer.keyspace().set_deadline(writer.key("key"), writer.find("key"), deadline); });
  }
}

TEST_F(Crash, SetManyWithRepeatedKeys) {
  writer.put("old", "0");
  const std::string chained = text(9000);
  kill_change([&] {
    writer.commit({put("old", "1"), put("new", chained), put("old", chained), put("other", "2", 3),
                   put("new", "3"), put("old", "3")});
  });
  EXPECT_GT(writer.tally().batches, 0);
  EXPECT_GT(writer.tally().redone, 0);
}

TEST_F(Crash, BatchOfPutsAndRemovals) {
  const Names keys = fill(names(Bucket::kSlots + 2, 7, 0));
  writer.put("chained", text(9000));
  ASSERT_NE(overflow(0), 0);
  kill_change([&] {
    writer.commit({removal(keys[0]), put("new", "1"), removal("absent"), removal("chained"),
                   put(keys[1], "2"), removal(keys[0]), removal(keys[2])});
  });
  EXPECT_GT(writer.tally().redone, 0);
}

TEST_F(Crash, BatchWithNewDeadlines) {
  const Names keys = fill(names(Bucket::kSlots + 2, 7, 0), 4, 100);
  writer.put("chained", text(9000));
  kill_change([&] {
    // Read as a step, the second deadline would be one with no item.
    writer.commit({new_deadline(keys.back(), kNoDeadline), removal(keys[0]), put("new", "1"),
                   new_deadline("absent", 7), new_deadline("chained", int64_t{1} << 40),
                   removal(keys[1]), new_deadline(keys[2], 50)});
  });
  EXPECT_GT(writer.tally().redone, 0);
  kill_change([&] { writer.commit({new_deadline("new", 900), new_deadline("chained", 900)}); });
}

TEST_F(Crash, BatchWhoseKeyIsEvictedBeforeItsNewDeadline) {
  const Names keys = fill(names(10), 3000);
  writer.evicts = true;
  writer.keyspace().set_maxmemory(writer.keyspace().used_memory());
  const std::string value = text(2000);
  kill_change([&] {
    writer.commit({new_deadline(keys[0], 100), put("key", value), new_deadline(keys[9], 100)});
  });
  EXPECT_FALSE(writer.find(keys[0]));
}

TEST_F(Crash, BatchOfRemovalsWithNoMoreMemoryToBeHad) {
  const Names keys = fill(names(3));
  writer.memory.full = true;
  kill_change([&] { writer.commit({removal(keys[0]), removal("absent"), removal(keys[1])}); });
  EXPECT_GT(writer.tally().redone, 0);
  kill_change([&] { writer.commit({removal("absent"), removal(keys[2])}); });
}

TEST_F(Crash, BatchThatTakesAnOverflowBucket) {
  fill(names(Bucket::kSlots, 7, 0));
  const Names more = names(2, 7, 0);
  ASSERT_EQ(overflow(0), 0);
  kill_change([&] { writer.commit({put(more[0], "1"), put(more[1], "2")}); });
  EXPECT_NE(overflow(0), 0);
}

TEST_F(Crash, InsertIntoOverflow) {
  fill(names(Bucket::kSlots, 7, 0));
  ASSERT_EQ(overflow(0), 0);
  kill_change([&] { fill(names(1, 7, 0)); });
  EXPECT_NE(overflow(0), 0);
}

TEST_F(Crash, GapClosing) {
  const Names keys = fill(names(2 * Bucket::kSlots + 1, 7, 0));
  const Bucket* last = writer.find(keys.back()).bucket;
  kill_change([&] { writer.remove(keys.front()); });
  EXPECT_NE(last, &writer.dict().bucket(0));
  EXPECT_EQ(writer.find(keys.back()).bucket, &writer.dict().bucket(0));
}

TEST_F(Crash, SplitOfAnOverflowingBucket) {
  const Names leaving = fill(names(Bucket::kSlots + 1, 7, 4), 4, 100);
  fill(names(Bucket::kSlots + 1, 7, 0));
  ASSERT_EQ(buckets(), 4);
  kill_change([&] { writer.put("key", "value"); });
  EXPECT_EQ(writer.find(leaving[0]).home, 4);
  EXPECT_NE(overflow(4), 0);
}

TEST_F(Crash, NewTablePage) {
  const Names leaving = fill(names(2, 2 * kBucketsPerPage - 1, kBucketsPerPage));
  fill(names(kBucketsPerPage * Dict::kMaxLoad - leaving.size()));
  ASSERT_EQ(buckets(), kBucketsPerPage);
  kill_change([&] { writer.put("key", "value"); });
  EXPECT_EQ(writer.find(leaving[0]).home, kBucketsPerPage);
}

TEST_F(Crash, MergeIntoOverflow) {
  const Names moving = fill(names(Bucket::kSlots + 1, 7, 7));
  fill(names(3, 7, 3));
  for (const std::string& name : fill(names(30))) writer.remove(name);
  ASSERT_EQ(buckets(), 8);
  writer.kill_everywhere([&] { writer.finish_background_work(); });
  EXPECT_EQ(writer.find(moving[0]).home, 3);
  EXPECT_NE(overflow(3), 0);
}

TEST_F(Crash, MergeThatReleasesAPage) {
  const Names moving = fill(names(2, 2 * kBucketsPerPage - 1, kBucketsPerPage));
  Names rest = fill(names(kBucketsPerPage * Dict::kMaxLoad));
  for (; !writer.dict().wants_merge(); rest.pop_back()) writer.remove(rest.back());
  ASSERT_EQ(writer.find(moving[0]).home, kBucketsPerPage);
  const uint64_t used = writer.keyspace().used_memory();
  writer.kill_everywhere([&] { writer.finish_background_work(); });
  EXPECT_EQ(buckets(), kBucketsPerPage);
  EXPECT_LT(writer.keyspace().used_memory(), used - shm::kPageSize / 2);
}

TEST_F(Crash, FlushOfOneDatabaseAndReuse) {
  fill(names(Bucket::kSlots + 1, 7, 0));
  fill(names(3), 4, 100, 1);
  kill_change([&] {
    writer.keyspace().clear(0);
    writer.finish_background_work();
    writer.put("key", "value");
  });
  EXPECT_EQ(writer.keyspace().size(), 4);
}

TEST_F(Crash, FlushOfAll) {
  for (const int database : {0, 7, 15}) fill(names(2), 5000, 100, database);
  kill_change([&] {
    writer.keyspace().clear_all();
    writer.finish_background_work();
  });
  EXPECT_GT(writer.tally().redone, 0);
  EXPECT_EQ(writer.keyspace().used_memory(), 0);
}

TEST_F(Crash, SwapAndWritesAfterIt) {
  fill(names(3));
  writer.put("key", "first");
  writer.put("key", "second", 100, 9);
  kill_change([&] { writer.keyspace().swap(0, 9); });
  kill_change([&] { writer.commit({put("key", "1"), put("key", "2", 9)}); });
  kill_change([&] { writer.keyspace().clear(9); });
  EXPECT_EQ(writer.keyspace().size(), 1);
}

TEST_F(Crash, Expiry) {
  const Names due = fill(names(4, 7, 0), 4, 100);
  fill(names(Bucket::kSlots, 7, 0), 4, 300);
  writer.keyspace().set_now(200);
  kill_change([&] { writer.find(due[0]); });
  kill_change([&] { writer.put(due[1], "again"); });
  kill_change([&] { writer.keyspace().expire_bucket(0, 0); });
  EXPECT_EQ(writer.keyspace().statistics().expired, due.size());
}

TEST_F(Crash, Eviction) {
  fill(names(10), 3000);
  writer.evicts = true;
  writer.keyspace().set_maxmemory(writer.keyspace().used_memory());
  kill_change([&] { writer.put("key", text(8000)); });
  const uint64_t evicted = writer.keyspace().statistics().evicted;
  EXPECT_GT(evicted, 1);

  writer.keyspace().set_maxmemory(writer.keyspace().used_memory() - 5000);
  kill_change([&] { writer.finish_background_work(); });
  EXPECT_GT(writer.keyspace().statistics().evicted, evicted);
}

TEST_F(Crash, CompactionOfItems) {
  Names kept;
  const Names all = fill(names(96), 2000, 100);
  for (size_t i = 0; i < all.size(); ++i) {
    i % 8 == 0 ? kept.push_back(all[i]) : writer.remove(all[i]);
  }
  const std::vector<Ref> before = items(kept);
  kill_compaction();
  EXPECT_NE(items(kept), before);
}

TEST_F(Crash, CompactionOfPieces) {
  Names kept;
  const Names all = fill(names(12), 4 * shm::kPieceCapacity - 8);
  for (size_t i = 0; i < all.size(); ++i) {
    i % 2 == 0 ? kept.push_back(all[i]) : writer.remove(all[i]);
  }
  const std::vector<Ref> before = items(kept);
  kill_compaction();
  EXPECT_NE(items(kept), before);
  EXPECT_EQ(writer.keyspace().statistics().moved_chunks, 4) << "a first, two middles and a last";
}

TEST_F(Crash, CompactionOfOverflowBuckets) {
  // More than a page of overflow buckets come and go between the two that stay.
  constexpr uint64_t kHomeBits = 2047;
  fill(names(Bucket::kSlots + 1, kHomeBits, 0));
  const Names passing = fill(names(7500, kHomeBits & ~uint64_t{63}, 64));
  fill(names(Bucket::kSlots + 1, kHomeBits, 1));
  for (const std::string& name : passing) writer.remove(name);
  const std::pair before(overflow(0), overflow(1));
  ASSERT_NE(before.first / shm::kRefsPerPage, before.second / shm::kRefsPerPage);
  kill_compaction();
  EXPECT_NE(std::pair(overflow(0), overflow(1)), before);
}

TEST_F(Crash, HeapGrowth) {
  fill(names(3));
  const uint64_t size = writer.keyspace().segment_size();
  kill_change([&] { writer.put("key", text(60'000)); });
  EXPECT_GT(writer.keyspace().segment_size(), size);
}

}  // namespace
}  // namespace larder::crash
