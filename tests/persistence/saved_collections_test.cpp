// Collections from the scan and the recorder to the loader, with writes between any two steps.
#include "daemon/persist/loader.hpp"
#include "daemon/persist/recorder.hpp"
#include "daemon/persist/snapshot_scan.hpp"
#include "disk/names.hpp"
#include "disk/writer.hpp"
#include "tests/persistence/no_segments.hpp"
#include "tests/store/collection_model.hpp"
#include "tests/store/plain_client.hpp"
#include "tests/support/scratch.hpp"

namespace larder::unit {
namespace {

constexpr size_t kSavedFrameSize = 8 << 10;

// A snapshot that is taken step by step, and a journal of every commit since this was made.
class Saver final : private store::Listener {
 public:
  explicit Saver(Rig& rig)
      : recorder(limits, rig.keyspace()), rig_(rig), scan_(rig.memory.segment(), kSavedFrameSize) {
    rig.keyspace().add_listener(*this);
  }
  ~Saver() override { rig_.keyspace().remove_listener(*this); }

  // False once the scan is done.
  bool scan_some() {
    if (scan_.done()) return false;
    EXPECT_TRUE(scan_.try_next());
    if (!scan_.frame().empty()) snapshot.push_back(std::exchange(scan_.frame(), {}));
    return true;
  }
  void scan_until_frames(size_t count) {
    while (snapshot.size() < count && scan_some()) {
    }
  }

  const persist::SnapshotScan& scan() const { return scan_; }

  // Finishes the scan first.
  Result<persist::Loaded> load_into(Rig& target) {
    scan_until_frames(SIZE_MAX);
    const test::Scratch dir = test::Scratch::in_memory();
    persist::Files files;
    files.sequence.push_back(write(disk::snapshot_path(dir.path()), disk::FileKind::kSnapshot));
    files.sequence.push_back(write(disk::journal_path(dir.path(), 1), disk::FileKind::kJournal));
    NoSegments segments;
    return persist::load({disk::real_file_system(), segments, target.clock, nullptr,
                          [](std::string_view /*activity*/) {}, limits},
                         dir.path(), files, target.engine());
  }

  persist::Limits limits;
  persist::Recorder recorder;
  std::vector<std::string> snapshot;
  std::vector<std::string> journal;
  size_t estimate = 0;  // of the last frame's members

 private:
  void on_commit(std::span<const store::Change> batch) override {
    persist::Frame frame;
    recorder.append(batch, frame);
    journal.push_back(frame.records.append(frame.tail.bytes));
    const store::Change& last = batch.back();
    estimate = last.revision != nullptr ? last.revision->bytes_to_record(last.key) : 0;
  }

  persist::SavedFile write(const std::string& path, disk::FileKind kind) const {
    Result<disk::Writer> writer = disk::Writer::create(disk::real_file_system(), path, kind);
    for (const std::string& frame : kind == disk::FileKind::kSnapshot ? snapshot : journal) {
      EXPECT_TRUE(writer->write_frame(frame));
    }
    disk::FileHeader header{.version = disk::kVersionWithCollections,
                            .keys = scan_.keys(),
                            .order = rig_.memory.segment().order};
    EXPECT_TRUE(writer->finish(header, path));
    return *persist::SavedFile::inspect(disk::real_file_system(), path, kind);
  }

  Rig& rig_;
  persist::SnapshotScan scan_;
};

void send(Rig& rig, const PlainClient::Command& command) {
  PlainClient client(rig.commands());
  while (!client.execute(command)) {
  }
  ASSERT_FALSE(client.reply_text().starts_with('-')) << client.reply_text();
}

// `adder` is HSET, SADD, ZADD or RPUSH. Each member has `size` bytes besides its number.
void add_members(Rig& rig, const std::string& adder, const std::string& key, int first, int count,
                 size_t size = 20) {
  PlainClient::Command command{adder, key};
  for (int number = first; number < first + count; ++number) {
    if (adder == "hset" || adder == "zadd")
      command.push_back(std::to_string(number * 7919 % 100'003));
    command.push_back(std::to_string(number) + std::string(size, 'm'));
  }
  send(rig, command);
}

support::Members members_in(Rig& rig, std::string_view key, int database = 0) {
  return support::stored_members(rig.memory.segment(), database, key);
}

void expect_same_collections(Rig& rig, Rig& loaded) {
  EXPECT_TRUE(loaded.audit());
  std::string scratch;
  for (int database = 0; database < shm::kDatabases; ++database) {
    const store::Dict& dict = rig.keyspace().dict(database);
    EXPECT_EQ(loaded.keyspace().dict(database).size(), dict.size());
    for (uint32_t home = 0; home < dict.bucket_count(); ++home) {
      dict.for_each_in(home, [&](store::Slot slot) {
        const shm::ItemView item = rig.keyspace().view(slot);
        const std::string_view key = item.key(scratch);
        const store::Slot copy = loaded.keyspace().find(loaded.key(key, database));
        ASSERT_TRUE(copy);
        EXPECT_EQ(loaded.keyspace().view(copy).type(), item.type());
        EXPECT_EQ(loaded.keyspace().view(copy).deadline(), item.deadline());
        EXPECT_TRUE(members_in(loaded, key, database) == members_in(rig, key, database));
      });
    }
  }
}

void expect_to_load_the_same(Saver& saver, Rig& rig) {
  Rig loaded;
  const Result<persist::Loaded> outcome = saver.load_into(loaded);
  ASSERT_TRUE(outcome) << outcome.error().message;
  expect_same_collections(rig, loaded);
}

TEST(SavedCollections, ReplayConvergesOverASnapshotThatIsAhead) {
  for (uint64_t variant = 0; variant < 6; ++variant) {
    Rig rig(config::Policy::kNoEviction, 64 * kMiB, variant);
    CollectionModel model(rig);
    model.mix = {.keys = 6, .names = 3000, .edits = 200, .other_commands_in_100 = 4};
    for (int step = 0; step < 60; ++step) model.step();
    Saver saver(rig);
    if (variant % 2 == 0) saver.limits.replay_index = 32 << 10;
    while (saver.scan_some()) model.step();
    expect_to_load_the_same(saver, rig);
  }
}

TEST(SavedCollections, ASmallHashKeepsItsOrderWheneverTheScanComesToIt) {
  const std::vector<PlainClient::Command> writes{{"hdel", "h", "b"},
                                                 {"hset", "h", "b", "again"},
                                                 {"hset", "h", "c", "new"},
                                                 {"hset", "h", "a", "changed"}};
  for (size_t scanned_before = 0; scanned_before <= writes.size(); ++scanned_before) {
    Rig rig;
    send(rig, {"hset", "h", "a", "1", "b", "2", "z", "3"});
    Saver saver(rig);
    for (size_t i = 0; i < writes.size(); ++i) {
      if (i == scanned_before) saver.scan_until_frames(SIZE_MAX);
      send(rig, writes[i]);
    }
    Rig loaded;
    ASSERT_TRUE(saver.load_into(loaded));
    PlainClient client(loaded.commands());
    ASSERT_TRUE(client.execute({"hkeys", "h"}));
    EXPECT_EQ(client.reply_text(), "*4 a z b c");
  }
}

TEST(SavedCollections, ASnapshotAloneNeverHasAPartOfOneThatWasReplaced) {
  const std::vector<std::function<void(Rig&)>> replacements{
      [](Rig& rig) {
        send(rig, {"del", "k"});
      },
      [](Rig& rig) { send(rig, {"flushall"}); },
      [](Rig& rig) {
        send(rig, {"set", "k", "a string"});
      },
      [](Rig& rig) {
        send(rig, {"del", "k"});
        add_members(rig, "sadd", "k", 5000, 2000);
      }};
  for (const auto& replace : replacements) {
    Rig rig;
    add_members(rig, "sadd", "k", 0, 2000);
    rig.reopen();  // a successor must not give the next collection the same id
    Saver saver(rig);
    saver.scan_until_frames(2);
    replace(rig);
    saver.journal.clear();
    expect_to_load_the_same(saver, rig);
  }
}

TEST(SavedCollections, TheScanEndsThoughAKeyIsReplacedAtEveryStep) {
  Rig rig;
  add_members(rig, "sadd", "k", 0, 1000);
  Saver saver(rig);
  for (int steps = 0; saver.scan_some(); ++steps) {
    ASSERT_LT(steps, 100);
    send(rig, {"sunionstore", "k", "k"});
  }
  expect_to_load_the_same(saver, rig);
  saver.journal.clear();
  Rig loaded;
  ASSERT_TRUE(saver.load_into(loaded));
  EXPECT_EQ(loaded.keyspace().size(), 0);
  EXPECT_EQ(saver.scan().left_out().keys, 1);
  EXPECT_EQ(saver.scan().left_out().example, "k");
}

TEST(SavedCollections, AKeyThatEndsUpSmallIsSavedHoweverOftenItWasReplaced) {
  Rig rig;
  add_members(rig, "sadd", "k", 0, 1000);
  Saver saver(rig);
  // Each round has a frame that begins the collection, and one that takes it back.
  for (size_t round = 0; round < 4; ++round) {
    saver.scan_until_frames(2 * round + 1);
    send(rig, {"sunionstore", "k", "k"});
  }
  send(rig, {"set", "k", "a string"});
  saver.journal.clear();
  expect_to_load_the_same(saver, rig);
  EXPECT_EQ(saver.scan().left_out().keys, 0);
}

TEST(SavedCollections, TheScanEndsThoughAListGrowsFasterThanItIsRead) {
  Rig rig;
  add_members(rig, "rpush", "k", 0, 1000);
  Saver saver(rig);
  for (int steps = 0; saver.scan_some(); ++steps) {
    ASSERT_LT(steps, 100);
    add_members(rig, "rpush", "k", 0, 500);
  }
  expect_to_load_the_same(saver, rig);
}

TEST(SavedCollections, SpreadsTheLongValuesOfOneLeafOverFrames) {
  constexpr size_t kValueSize = 5 * kSavedFrameSize;
  Rig rig;
  add_members(rig, "hset", "hash", 0, 12, kValueSize);
  add_members(rig, "rpush", "list", 0, 12, kValueSize);
  Saver saver(rig);
  expect_to_load_the_same(saver, rig);
  for (const std::string& frame : saver.snapshot) EXPECT_LT(frame.size(), 2 * kValueSize);
}

TEST(SavedCollections, ARecordIsHardlyLargerThanItsEstimate) {
  for (const char* adder : {"hset", "sadd", "zadd", "rpush"}) {
    for (const size_t size : {0, 30, 62, 125, 245, 5000}) {
      Rig rig;
      Saver saver(rig);
      const auto expect_within_estimate = [&] {
        EXPECT_LE(saver.journal.back().size(), saver.estimate + saver.estimate / 25 + 100)
            << adder << " " << size;
      };
      add_members(rig, adder, "k", 0, size < 1000 ? 2000 : 50, size);
      expect_within_estimate();
      send(rig, {"rename", "k", "other"});
      expect_within_estimate();
    }
  }
}

TEST(SavedCollections, EditsAfterAGapNeverMeetTheMembersFromBeforeIt) {
  Rig rig;
  Saver saver(rig);
  saver.scan_until_frames(SIZE_MAX);
  saver.limits.whole_after_gap = 16 << 10;
  add_members(rig, "hset", "session", 0, 5);
  add_members(rig, "hset", "retyped", 0, 5);
  const size_t before_gap = saver.journal.size();
  send(rig, {"del", "session", "retyped"});
  add_members(rig, "hset", "session", 10, 5);
  for (const char* key : {"retyped", "created"}) add_members(rig, "sadd", key, 0, 2000);
  saver.journal.resize(before_gap);

  saver.recorder.begin_gap();
  add_members(rig, "hset", "session", 20, 1);
  const size_t whole = saver.journal.back().size();
  add_members(rig, "hset", "session", 21, 1);
  EXPECT_LT(saver.journal.back().size(), whole / 2);
  // These are too large to be recorded whole, and their edits must not be loaded alone.
  for (const char* key : {"retyped", "created"}) add_members(rig, "sadd", key, 5000, 1);
  Rig loaded;
  ASSERT_TRUE(saver.load_into(loaded));
  EXPECT_EQ(members_in(loaded, "session"), members_in(rig, "session"));
  EXPECT_EQ(loaded.keyspace().size(), 1);
}

TEST(SavedCollections, ALargeOneKeepsItsAccessWordAndAboutItsSize) {
  for (const char* adder : {"hset", "sadd", "zadd", "rpush"}) {
    Rig rig(config::Policy::kAllKeysLru);
    add_members(rig, adder, "k", 0, 30'000);
    const auto slot_in = [](Rig& each) { return each.keyspace().find(each.key("k")); };
    const shm::Access access = rig.keyspace().view(slot_in(rig)).access();
    const uint64_t memory = rig.keyspace().used_memory();
    Saver saver(rig);
    Rig loaded(config::Policy::kAllKeysLru, memory + memory / 30);
    loaded.advance_ms(60'000);
    ASSERT_TRUE(saver.load_into(loaded));
    ASSERT_TRUE(slot_in(loaded)) << adder;
    EXPECT_EQ(loaded.keyspace().view(slot_in(loaded)).access(), access);
  }
}

}  // namespace
}  // namespace larder::unit
