// Where the release keeps each field of the handshake, the control page and the channel.
#include <larder/session.h>

#include <bit>
#include <memory>

#include "shm/channel.hpp"
#include "shm/control.hpp"
#include "shm/handshake.hpp"
#include "shm/session.hpp"
#include "tests/release/pins.hpp"
#include "tests/release/wire.hpp"

namespace larder::test {
namespace {

// Hello, Welcome, ControlPage and Channel may grow at the end, so their sizes are not pinned.
TEST(ChannelLayout, Hello) {
  expect_pins({
      PIN_FIELD(shm::Hello, magic, 0, 8),
      PIN_FIELD(shm::Hello, request_queue_size, 8, 4),
      PIN_FIELD(shm::Hello, touch_queue_size, 12, 4),
      PIN_FIELD(shm::Hello, name, 16, 64),
      PIN_FIELD(shm::Hello, known_segment_id, 80, 8),
      PIN(shm::kHandshakeMagic, 0x3130'5245'4452'414c),
  });
}

TEST(ChannelLayout, Welcome) {
  expect_pins({
      PIN_FIELD(shm::Welcome, magic, 0, 8),
      PIN_FIELD(shm::Welcome, status, 8, 4),
      PIN_FIELD(shm::Welcome, segment_format, 12, 4),
      PIN_FIELD(shm::Welcome, epoch, 16, 8),
      PIN_FIELD(shm::Welcome, segment_id, 24, 8),
      PIN_FIELD(shm::Welcome, segment_capacity, 32, 8),
      PIN_FIELD(shm::Welcome, refusal, 40, 256),
  });
}

TEST(ChannelLayout, ControlPage) {
  expect_pins({
      PIN_FIELD(shm::ControlPage, epoch, 0, 8),
      PIN_FIELD(shm::ControlPage, segment_id, 8, 8),
      PIN_FIELD(shm::ControlPage, next_segment_id, 16, 8),
      PIN_FIELD(shm::ControlPage, maxmemory, 24, 8),
      PIN(offsetof(shm::ControlPage, presence), 64),
      PIN(shm::kControlPageSize, 4096),
  });
}

TEST(ChannelLayout, Channel) {
  expect_pins({
      PIN_FIELD(shm::Channel, hits, 0, 8),
      PIN_FIELD(shm::Channel, misses, 8, 8),
      PIN_FIELD(shm::Channel, daemon_awake, 128, 4),
      PIN_FIELD(shm::Channel, client_asleep, 132, 4),
      PIN_FIELD(shm::Channel, closed, 136, 4),
      PIN_FIELD(shm::Channel, started, 256, 8),
      PIN_FIELD(shm::Channel, finished, 264, 8),
      PIN_FIELD(shm::Channel, post_failure, 272, 4),
      PIN_FIELD(shm::Channel, mailbox, 384, 65'536),
      PIN_FIELD(shm::Channel, requests, 65'920, 262'272),
      PIN_FIELD(shm::Channel, touches, 328'192, 262'216),
  });
  EXPECT_GE(sizeof(shm::Channel), 590'464U);
}

TEST(ChannelLayout, Mailbox) {
  expect_pins({
      PIN(sizeof(shm::Mailbox), 65'536),
      PIN_FIELD(shm::Mailbox, number, 0, 8),
      PIN_FIELD(shm::Mailbox, status, 8, 4),
      PIN_FIELD(shm::Mailbox, size, 12, 4),
      PIN_FIELD(shm::Mailbox, integer, 16, 8),
      PIN_FIELD(shm::Mailbox, deadline, 24, 8),
      PIN_FIELD(shm::Mailbox, data, 32, 65'504),
  });
}

TEST(ChannelLayout, Record) {
  expect_pins({
      PIN(sizeof(shm::Record), 40),
      PIN_FIELD(shm::Record, number, 0, 8),
      PIN_FIELD(shm::Record, header_size, 8, 1),
      PIN_FIELD(shm::Record, op, 9, 1),
      PIN_FIELD(shm::Record, flags, 10, 1),
      PIN_FIELD(shm::Record, database, 11, 1),
      PIN_FIELD(shm::Record, key_size, 12, 4),
      PIN_FIELD(shm::Record, value_size, 16, 4),
      PIN_FIELD(shm::Record, extra_size, 20, 4),
      PIN_FIELD(shm::Record, time, 24, 8),
      PIN_FIELD(shm::Record, amount, 32, 8),
      PIN(sizeof(shm::Cell), 64),
      PIN(shm::kMaxRecordSize, 32'768),
  });
}

TEST(ChannelLayout, Entries) {
  expect_pins({
      PIN(sizeof(shm::BatchEntry), 16),
      PIN_FIELD(shm::BatchEntry, key_size, 0, 4),
      PIN_FIELD(shm::BatchEntry, value_size, 4, 4),
      PIN_FIELD(shm::BatchEntry, time, 8, 8),
      PIN(sizeof(shm::WantedEntry), 8),
      PIN_FIELD(shm::WantedEntry, key_size, 0, 4),
      PIN_FIELD(shm::WantedEntry, room, 4, 4),
      PIN(sizeof(shm::FoundEntry), 24),
      PIN_FIELD(shm::FoundEntry, index, 0, 4),
      PIN_FIELD(shm::FoundEntry, size, 4, 4),
      PIN_FIELD(shm::FoundEntry, deadline, 8, 8),
      PIN_FIELD(shm::FoundEntry, status, 16, 4),
      PIN(sizeof(shm::LeaseTerms), 24),
      PIN_FIELD(shm::LeaseTerms, length_ms, 0, 8),
      PIN_FIELD(shm::LeaseTerms, wait_ms, 8, 8),
      PIN_FIELD(shm::LeaseTerms, stale_for_ms, 16, 8),
      PIN(sizeof(shm::KeyFacts), 16),
      PIN_FIELD(shm::KeyFacts, value_size, 0, 8),
      PIN_FIELD(shm::KeyFacts, deadline, 8, 8),
      PIN(sizeof(shm::ListedSize), 4),
  });
  EXPECT_EQ(shm::LeaseTerms::kInsist, -1);
}

TEST(ChannelLayout, Operations) {
  expect_pins({
      PIN(shm::Op::kPiece, 1),      PIN(shm::Op::kMore, 2),       PIN(shm::Op::kPing, 3),
      PIN(shm::Op::kGet, 4),        PIN(shm::Op::kPeek, 5),       PIN(shm::Op::kSet, 6),
      PIN(shm::Op::kSetMany, 7),    PIN(shm::Op::kDelete, 8),     PIN(shm::Op::kGetDelete, 9),
      PIN(shm::Op::kGetExpire, 10), PIN(shm::Op::kIncrement, 11), PIN(shm::Op::kExpire, 12),
      PIN(shm::Op::kPersist, 13),   PIN(shm::Op::kClear, 14),     PIN(shm::Op::kClearAll, 15),
      PIN(shm::Op::kScan, 16),      PIN(shm::Op::kSize, 17),      PIN(shm::Op::kInfo, 18),
      PIN(shm::Op::kConfigGet, 19), PIN(shm::Op::kConfigSet, 20), PIN(shm::Op::kSave, 21),
      PIN(shm::Op::kLease, 22),     PIN(shm::Op::kFulfil, 23),    PIN(shm::Op::kRelease, 24),
      PIN(shm::Op::kSurvey, 25),    PIN(shm::Op::kGetMany, 26),   PIN(shm::Op::kCommand, 27),
  });
}

TEST(ChannelLayout, Statuses) {
  expect_pins({
      PIN(shm::Status::kOk, 0),
      PIN(shm::Status::kMiss, 1),
      PIN(shm::Status::kBufferTooSmall, 2),
      PIN(shm::Status::kOutOfMemory, 3),
      PIN(shm::Status::kUnavailable, 4),
      PIN(shm::Status::kOutcomeUnknown, 5),
      PIN(shm::Status::kConditionFailed, 6),
      PIN(shm::Status::kInvalidArgument, 7),
      PIN(shm::Status::kNotInteger, 8),
      PIN(shm::Status::kTooLarge, 9),
      PIN(shm::Status::kPermissionDenied, 10),
      PIN(shm::Status::kIncompatible, 11),
      PIN(shm::Status::kComputeFailed, 12),
      PIN(shm::Status::kCommandFailed, 13),
  });
}

// These came after the first release. A completion may grow at the end.
TEST(ChannelLayout, Sessions) {
  expect_pins({
      PIN(shm::kSessions, 0x40),
      PIN(shm::kMaxReplyPacket, 32'768),
      PIN(shm::kMaxSessionRequests, 65'536),
      PIN(shm::kShortValueRoom, 61'440),
      PIN(sizeof(shm::ReplyPart), 40),
      PIN_FIELD(shm::ReplyPart, number, 0, 8),
      PIN_FIELD(shm::ReplyPart, status, 8, 4),
      PIN_FIELD(shm::ReplyPart, size, 12, 4),
      PIN_FIELD(shm::ReplyPart, integer, 16, 8),
      PIN_FIELD(shm::ReplyPart, deadline, 24, 8),
      PIN_FIELD(shm::ReplyPart, offset, 32, 4),
      PIN_FIELD(shm::ReplyPart, length, 36, 4),
      PIN(LARDER_PENDING, 16),
      PIN(LARDER_QUEUE_FULL, 17),
      PIN_FIELD(larder_completion, tag, 0, 8),
      PIN_FIELD(larder_completion, status, 8, 4),
      PIN_FIELD(larder_completion, message, 16, 8),
      PIN_FIELD(larder_completion, value, 24, 16),
      PIN_FIELD(larder_completion, integer, 40, 8),
      PIN_FIELD(larder_completion, deadline_ms, 48, 8),
      PIN(offsetof(larder_completion, reply), 56),
      PIN(sizeof(larder_lease_terms), 24),
      PIN_FIELD(larder_lease_terms, stale_for_ms, 0, 8),
      PIN_FIELD(larder_lease_terms, lease_ms, 8, 8),
      PIN_FIELD(larder_lease_terms, max_wait_ms, 16, 8),
  });
}

TEST(ChannelLayout, Flags) {
  expect_pins({
      PIN(shm::kPost, 0x01),
      PIN(shm::kDeadline, 0x02),
      PIN(shm::kKeepTtl, 0x04),
      PIN(shm::kIfAbsent, 0x08),
      PIN(shm::kIfPresent, 0x10),
      PIN(shm::kIfEqual, 0x20),
      PIN(shm::kStreamed, 0x80),
  });
}

TEST(ChannelLayout, Touch) {
  const shm::Touch touch{.hash = 0xa1a2'a3a4'a5a6, .counter = 0xc7, .database = 0xd, .kind = 2};
  expect_pins({
      PIN(std::bit_cast<uint64_t>(touch), 0x2d'c7'a1a2'a3a4'a5a6),
      PIN(shm::Touch::kRefresh, 0),
      PIN(shm::Touch::kIncrement, 1),
      PIN(shm::Touch::kExpired, 2),
  });
}

// Boost promises nothing about this, and the handshake compares only the queues' sizes.
template <class Queue>
void expect_queue_layout(size_t first_slot, size_t slots) {
  using Element = typename Queue::value_type;
  const auto queue = std::make_unique<Queue>();
  const char* const bytes = reinterpret_cast<const char*>(queue.get());
  // The last turn shows where the indices wrap.
  for (size_t turn = 0; turn <= slots; ++turn) {
    const size_t slot = turn % slots;
    const size_t next = (turn + 1) % slots;
    Element element{};
    store(reinterpret_cast<char*>(&element), uint64_t{turn + 1});
    ASSERT_TRUE(queue->push(element));
    ASSERT_EQ(load<uint64_t>(bytes + first_slot + slot * sizeof element), turn + 1);
    ASSERT_EQ(load<uint64_t>(bytes + released::kWriteIndex), next);
    ASSERT_EQ(load<uint64_t>(bytes + released::kReadIndex), slot);
    ASSERT_TRUE(queue->pop(element));
    ASSERT_EQ(load<uint64_t>(bytes + released::kReadIndex), next);
  }
}

TEST(ChannelLayout, RequestQueue) { expect_queue_layout<shm::RequestQueue>(128, 4096); }

TEST(ChannelLayout, TouchQueue) { expect_queue_layout<shm::TouchQueue>(72, 32'768); }

}  // namespace
}  // namespace larder::test
