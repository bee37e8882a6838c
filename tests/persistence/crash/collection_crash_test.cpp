// Writes to collections, killed at every crash point.
#include <gtest/gtest.h>

#include <deque>

#include "tests/persistence/crash/writer.hpp"

namespace larder::crash {
namespace {

using shm::Type;
using store::Revision;

class CollectionCrash : public testing::TestWithParam<Type> {
 protected:
  // Adds members to the key's collection, which is made if there is none.
  Revision& grown(std::string_view key, int count, size_t size = 12) {
    Revision& revision = revisions_.emplace_back(writer.keyspace().heap());
    const store::Slot slot = writer.find(key);
    slot ? revision.start_from(writer.key(key), writer.keyspace().view(slot))
         : revision.start_empty(GetParam());
    for (int i = 0; i < count; ++i) {
      std::string name = std::to_string(++members_);
      name.resize(size, 'x');
      switch (GetParam()) {
        case Type::kHash: revision.put(name.substr(0, 12), name); break;
        case Type::kSet: revision.put(name); break;
        case Type::kSortedSet: revision.put_score(name, members_ % 7); break;
        default: revision.insert_at(revision.size() / 3, name);
      }
    }
    return revision;
  }

  store::Change put(std::string_view key, Revision& revision) const {
    return {.key = writer.key(key), .deadline = 500, .revision = &revision};
  }
  store::Change removal(std::string_view key) const {
    return {.kind = store::Change::kRemove, .key = writer.key(key)};
  }
  void kill_commit(const std::vector<store::Change>& batch) {
    writer.kill_change([&] { writer.commit(batch); });
  }
  bool is_large(std::string_view key) const {
    return shm::is_large(writer.keyspace().view(writer.find(key)));
  }

  Writer writer;

 private:
  std::deque<Revision> revisions_;
  int members_ = 0;
};

INSTANTIATE_TEST_SUITE_P(Types, CollectionCrash,
                         testing::Values(Type::kHash, Type::kSet, Type::kSortedSet, Type::kList));

TEST_P(CollectionCrash, GrowingShrinkingAndDeleting) {
  kill_commit({put("key", grown("key", 3))});
  kill_commit({put("key", grown("key", 1))});
  EXPECT_FALSE(is_large("key"));
  kill_commit({put("key", grown("key", 300))});
  EXPECT_TRUE(is_large("key"));
  kill_commit({put("key", grown("key", 1, 5000))});
  Revision& fewer = grown("key", 0);
  fewer.remove_range(20, 250);
  kill_commit({put("key", fewer)});
  writer.kill_change([&] { writer.remove("key"); });
}

TEST_P(CollectionCrash, OneMemberChangesUnderTwoLevelsOfCounts) {
  const std::string key(4100, 'k');
  writer.commit({put(key, grown(key, 500, 200))});
  int lone_leaves = 0;
  const auto kill_edit = [&](Revision& revision) {
    lone_leaves += int{revision.has_lone_leaf()};
    kill_commit({put(key, revision)});
  };
  for (const size_t size : {12, 300}) {
    Revision& fewer = grown(key, 0);
    fewer.remove_range(fewer.size() / 3, 1);
    kill_edit(fewer);
    kill_edit(grown(key, 1, size));
  }
  EXPECT_EQ(lone_leaves != 0, GetParam() != Type::kSortedSet);
}

TEST_P(CollectionCrash, BatchWhoseOldAndNewTreesShareParts) {
  for (const char* key : {"edited", "renamed", "replaced"})
    writer.commit({put(key, grown(key, 30, 150))});
  ASSERT_TRUE(is_large("renamed"));
  // For a moment both the old name and the new one lead to the same parts.
  kill_commit({put("edited", grown("edited", 1, 300)), put("replaced", grown("renamed", 1)),
               removal("renamed")});
  EXPECT_GT(writer.tally().redone, 0);
}

TEST_P(CollectionCrash, CompactionOfARenamedCollectionThatIsBeingEdited) {
  const std::string key(4100, 'k');
  for (int round = 0; round < 12; ++round) {
    for (const char* each : {"first", "doomed", "doomed too"}) {
      writer.commit({put(each, grown(each, 1, 3700))});
    }
  }
  writer.commit({removal("first"), put(key, grown("first", 0))});
  writer.remove("doomed");
  writer.remove("doomed too");
  writer.finish_background_work();
  writer.memory.full = true;
  for (size_t size = 300; writer.keyspace().statistics().moved_chunks == 0; size += size / 7) {
    kill_commit({put(key, grown(key, 1, size))});
  }
}

}  // namespace
}  // namespace larder::crash
