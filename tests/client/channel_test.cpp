// The handshake and the channel, driven by hand as a broken or foreign client would.
#include "shm/channel.hpp"

#include <gtest/gtest.h>

#include "shm/random.hpp"
#include "shm/reader_slots.hpp"
#include "shm/segment.hpp"
#include "tests/client/relay.hpp"
#include "tests/support/checked_value.hpp"

namespace larder::test {
namespace {

using namespace std::chrono_literals;
using shm::Fd;
using shm::Op;
using shm::Record;

// Boost puts the write index first, and the read index on the next cache line.
template <class Queue>
void set_indices(Queue& queue, size_t write, size_t read) {
  auto* words = reinterpret_cast<std::atomic<size_t>*>(&queue);
  words[BOOST_LOCKFREE_CACHELINE_BYTES / sizeof(size_t)] = read;
  words[0] = write;
}

// Whatever a test does, the bystander keeps its key and its channel.
class BrokenClient : public testing::Test {
 protected:
  void SetUp() override { require_ok(set(bystander_, "key", "value")); }
  void TearDown() override {
    ASSERT_TRUE(daemon_.process().running()) << daemon_.log();
    EXPECT_EQ(set(bystander_, "other", "v"), LARDER_OK);
    EXPECT_EQ(get(bystander_, "key"), "value");
    EXPECT_TRUE(settles_at_clients(daemon_, 1));
    EXPECT_EQ(daemon_.stop(), 0) << daemon_.log();
  }

  Daemon daemon_{{"--hz", "100"}};
  Handle bystander_ = daemon_.connect();
};

TEST_F(BrokenClient, IsRefusedForABadOpening) {
  std::array<Opening, 4> openings;
  openings[0].seals = 0;
  openings[1].size = 4096;
  openings[2].hello.magic = 1;
  openings[3].hello.request_queue_size += 64;
  for (const Opening& opening : openings) {
    const RawClient client(daemon_, opening);
    EXPECT_EQ(client.welcome.status, shm::Status::kIncompatible);
    EXPECT_NE(client.welcome.refusal.view(), "");
    EXPECT_FALSE(client.files[0]);
    EXPECT_TRUE(client.hung_up());
  }
}

TEST_F(BrokenClient, IsDroppedForBadIndices) {
  constexpr size_t kFar = size_t{1} << 40;
  constexpr size_t kWraps = size_t{3} << 56;  // so many elements lead round the address space
  const std::vector<std::pair<size_t, size_t>> cases = {
      {kFar, 0},   {0, kFar},        {kFar + 1, kFar}, {SIZE_MAX, 0},
      {0, kWraps}, {0, kWraps * 16}, {40'000, 1}};
  for (const auto& [write, read] : cases) {
    const RawClient requester(daemon_);
    const RawClient toucher(daemon_);
    daemon_.process().pause();
    set_indices(requester.channel().requests, write, read);
    set_indices(toucher.channel().touches, write, read);
    daemon_.process().resume();
    requester.signal();
    EXPECT_TRUE(requester.hung_up()) << write << ' ' << read;
    EXPECT_TRUE(toucher.hung_up()) << write << ' ' << read;
  }
  EXPECT_EQ(daemon_.info_number("dropped_connections"), 2 * std::ssize(cases));
}

TEST_F(BrokenClient, IsRefusedOrDroppedForBadReaderSlots) {
  Opening opening;
  opening.hello.features = shm::kClientFeatures | shm::kReaderSlots;
  EXPECT_EQ(RawClient(daemon_, opening).welcome.status, shm::Status::kIncompatible) << "no room";

  opening.size = shm::channel_size(opening.hello.features);
  const RawClient client(daemon_, opening);
  client.channel().last_reader_slot = UINT32_MAX;
  EXPECT_EQ(client.ask({.number = 1, .op = Op::kInfo}), shm::Status::kOk);
  set_indices(*shm::reports_in(client.channel(), shm::kSlotsPerChannel - 1).touches, SIZE_MAX, 0);
  EXPECT_TRUE(client.hung_up());
}

TEST_F(BrokenClient, CannotReplayItsOldRequests) {
  const RawClient client(daemon_);
  ASSERT_EQ(client.ask({.number = 1, .op = Op::kClearAll}), shm::Status::kOk);
  require_ok(set(bystander_, "key", "value"));
  set_indices(client.channel().requests, 1, 0);
  client.signal();
  EXPECT_TRUE(client.hung_up());
}

TEST_F(BrokenClient, GetsNoDescriptorsThatItHasAlready) {
  Opening opening;
  opening.hello.known_segment_id = RawClient(daemon_).welcome.segment_id;
  const RawClient client(daemon_, opening);
  EXPECT_EQ(client.welcome.status, shm::Status::kOk);
  EXPECT_FALSE(client.files[0]);
}

TEST_F(BrokenClient, IsDroppedForAMalformedRecord) {
  const std::vector<Record> records = {
      {.number = 0, .op = Op::kClearAll},
      {.number = 1, .header_size = 8, .op = Op::kClearAll},
      {.number = 1, .op = Op::kClear, .database = shm::kDatabases},
      {.number = 1, .op = Op::kSet, .value_size = 1000},
      {.number = 1, .op = Op::kSet, .key_size = UINT32_MAX, .value_size = 1},
      {.number = 1, .op = Op::kPiece, .amount = -1},
      {.number = 1, .op = Op::kPiece, .value_size = 8, .amount = 4}};
  for (const Record& record : records) {
    const RawClient client(daemon_);
    client.push(record);
    EXPECT_TRUE(client.hung_up());
  }
  EXPECT_EQ(daemon_.info_number("dropped_connections"), std::ssize(records));
  EXPECT_TRUE(contains(daemon_.log(), "malformed record"));
}

TEST_F(BrokenClient, GetsAnErrorForARequestThatMakesNoSense) {
  const RawClient client(daemon_);
  uint64_t number = 0;
  for (Record record : std::vector<Record>{
           {.op = Op{200}},
           {.op = Op::kClearAll, .flags = 1 << 6},
           {.op = Op::kMore, .amount = -1},
           {.op = Op::kSet, .flags = shm::kStreamed, .value_size = 100, .time = 1000},
           {.op = Op::kSet, .key_size = 1, .time = INT64_MIN},
           {.op = Op::kSetMany, .value_size = 7},
           {.op = Op::kScan, .value_size = 3}}) {
    record.number = ++number;
    EXPECT_NE(client.ask(record), shm::Status::kOk) << number;
  }
  EXPECT_EQ(client.ask({.number = ++number, .op = Op::kPing}), shm::Status::kOk);
  EXPECT_EQ(size_of(bystander_), 1U);
}

TEST_F(BrokenClient, IsDroppedForScribblingWhileItIsServed) {
  shm::Random random(1);
  constexpr int kClients = 100;
  shm::Cell ping{};
  const Record record{.number = 1, .op = Op::kPing};
  std::memcpy(ping.bytes.data(), &record, sizeof record);
  const std::vector<shm::Cell> pings(shm::kRequestCells, ping);
  for (int i = 0; i < kClients; ++i) {
    const RawClient client(daemon_);
    shm::Channel& channel = client.channel();
    channel.requests.push(pings.data(), pings.size());
    // Mostly plausible, so that an index goes bad in the middle of a drain.
    const auto index = [&] { return random.below(random.below(50) == 0 ? SIZE_MAX : 4000); };
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    while (!client.hung_up(0ms)) {
      ASSERT_LT(std::chrono::steady_clock::now(), deadline);
      client.signal();
      for (int turn = 0; turn < 100; ++turn) {
        set_indices(channel.requests, index(), index());
        set_indices(channel.touches, index(), index());
        channel.mailbox.number = channel.finished = index();
      }
    }
  }
  EXPECT_EQ(daemon_.info_number("dropped_connections"), kClients);
}

TEST_F(BrokenClient, CannotWriteThroughTheDescriptorsItIsGiven) {
  const RawClient client(daemon_);
  for (const Fd& file : client.files) {
    EXPECT_TRUE(shm::Mapping(file, 4096, shm::Mapping::kReadOnly));
    EXPECT_FALSE(shm::Mapping(file, 4096, shm::Mapping::kReadWrite));
    EXPECT_EQ(write(file.get(), "x", 1), -1);
    EXPECT_EQ(ftruncate(file.get(), 0), -1);
  }
}

// Or a daemon that dies just after a reply seems to have died in a later request.
TEST(Replies, ComeOnlyOnceTheRequestIsMarkedFinished) {
  const Flags held_for_the_disk = {"--persistence", "journal", "--appendfsync", "always"};
  for (const Flags& flags : {Flags{}, held_for_the_disk}) {
    const Daemon daemon(flags);
    const RawClient client(daemon);
    shm::Channel& channel = client.channel();
    int early = 0;
    for (uint64_t number = 1; number <= 200; ++number) {
      channel.client_asleep = 1;  // waking it takes a system call, which widens any gap
      client.push({.number = number, .op = Op::kSet, .key_size = 1, .time = shm::kNoDeadline});
      const auto deadline = std::chrono::steady_clock::now() + kPatience;
      while (channel.mailbox.number != number && std::chrono::steady_clock::now() < deadline) {
      }
      early += channel.finished != number ? 1 : 0;
      ASSERT_EQ(channel.mailbox.number, number);
      ASSERT_EQ(channel.mailbox.status, shm::Status::kOk);
    }
    EXPECT_EQ(early, 0) << testing::PrintToString(flags);
  }
}

TEST(MissingFeature, MakesItsRequestsIncompatibleAndLeavesReadsAlone) {
  const Daemon daemon;
  require_ok(set(daemon.connect(), "key", "old"));
  const Relay relay(daemon, [](shm::Welcome& welcome) { welcome.features &= ~shm::kStrings; });
  const Handle client = relay.connect_client();
  EXPECT_EQ(set(client, "key", "new"), LARDER_INCOMPATIBLE);
  EXPECT_TRUE(contains(larder_last_error(), "upgrade larderd"));
  EXPECT_EQ(post(client, "key", "new"), LARDER_INCOMPATIBLE);
  EXPECT_EQ(larder_sync(client.get()), LARDER_OK);
  EXPECT_EQ(get(client, "key"), "old");
}

TEST(UnknownSegmentFormat, ReadsGoThroughTheDaemon) {
  const Daemon daemon;
  const Relay relay(daemon, [](shm::Welcome& welcome) { ++welcome.segment_format; });
  const Handle client = relay.connect_client();
  require_ok(set(client, "key", "value", 100'000));
  require_ok(set(client, "long", make_checked("long", 1, 200'000)));

  EXPECT_EQ(get(client, "key"), "value");
  EXPECT_EQ(get(client, "absent"), kMissing);
  EXPECT_EQ(checked_version("long", get(client, "long", 200'000)), 1U);
  int64_t ttl_ms = 0;
  EXPECT_EQ(larder_ttl(client.get(), "key", 3, &ttl_ms), LARDER_OK);
  EXPECT_TRUE(ttl_ms > 0 && ttl_ms <= 100'000) << ttl_ms;

  std::array<char, 8> room{};
  std::array<larder_read, 2> reads = {{{"long", 4, room.data(), room.size(), 0, 0, LARDER_OK},
                                       {"key", 3, room.data(), room.size(), 0, 0, LARDER_MISS}}};
  EXPECT_EQ(larder_get_many(client.get(), reads.data(), reads.size()), LARDER_OK);
  EXPECT_EQ(reads[0].status, LARDER_BUFFER_TOO_SMALL);
  EXPECT_EQ(reads[0].len, 200'000U);
  EXPECT_EQ(std::string(room.data(), reads[1].len), "value");
  EXPECT_EQ(daemon.info_number("local_hits"), 0);
}

TEST(UnknownSegmentFormat, ABatchOfLongValuesComesInSeveralReplies) {
  const Daemon daemon;
  const Relay relay(daemon, [](shm::Welcome& welcome) { ++welcome.segment_format; });
  const Handle client = relay.connect_client();
  constexpr size_t kLongest = 5 << 20;
  require_ok(set(client, "5m", make_checked("5m", 1, kLongest)));
  require_ok(set(client, "1m", make_checked("1m", 1, 1 << 20)));
  const std::array keys = {"1m", "5m", "1m", "1m", "no", "1m", "5m", "1m"};
  std::vector<std::string> buffers(keys.size(), std::string(kLongest, '\0'));
  std::vector<larder_read> reads;
  for (size_t i = 0; i < keys.size(); ++i) {
    reads.push_back({keys.at(i), 2, buffers[i].data(), kLongest, 0, 0, LARDER_UNAVAILABLE});
  }
  ASSERT_EQ(larder_get_many(client.get(), reads.data(), reads.size()), LARDER_OK);
  for (size_t i = 0; i < keys.size(); ++i) {
    ASSERT_EQ(reads[i].status, i == 4 ? LARDER_MISS : LARDER_OK) << i;
    if (i == 4) continue;
    EXPECT_EQ(checked_version(keys.at(i), buffers[i].substr(0, reads[i].len)), 1U) << i;
  }
}

}  // namespace
}  // namespace larder::test
