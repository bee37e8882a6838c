// Where the release keeps each field of the segment, and how it finds a key there.
#include <string>

#include "shm/access.hpp"
#include "shm/hashing.hpp"
#include "shm/segment.hpp"
#include "tests/release/pins.hpp"

namespace larder::test {
namespace {

TEST(SegmentLayout, Constants) {
  expect_pins({
      PIN(shm::kSegmentMagic, 0x4745'5352'4544'524c),
      PIN(shm::kSegmentFormat, 2),
      PIN(shm::kDatabases, 16),
      PIN(shm::kRefUnit, 16),
      PIN(shm::kPageSize, 32'768),
      PIN(shm::kMaxChunkSize, 4096),
      PIN(shm::kNoDeadline, 0x7fff'ffff'ffff'ffff),
      PIN(shm::kBucketsPerPage, 512),
      PIN(shm::kPagesPerLeaf, 8192),
      PIN(shm::kLeavesPerTable, 64),
      PIN(shm::kNoUpstream, 0),
      PIN(shm::kNeverFresh, 1),
      PIN(shm::kInitialOrder, 0xfedc'ba98'7654'3210),
      PIN(shm::table_of(0x0a00, 2), 10),
  });
}

TEST(SegmentLayout, Header) {
  expect_pins({
      PIN(sizeof(shm::Header), 4608),
      PIN_FIELD(shm::Header, magic, 0, 8),
      PIN_FIELD(shm::Header, format, 8, 4),
      PIN_FIELD(shm::Header, id, 16, 8),
      PIN_FIELD(shm::Header, capacity, 24, 8),
      PIN_FIELD(shm::Header, hash_seed, 32, 8),
      PIN_FIELD(shm::Header, boot_id, 40, 40),
      PIN_FIELD(shm::Header, generation, 128, 8),
      PIN_FIELD(shm::Header, order, 136, 8),
      PIN_FIELD(shm::Header, high_water, 144, 4),
      PIN_FIELD(shm::Header, access, 152, 24),
      PIN_FIELD(shm::Header, fresh_until, 192, 128),
      PIN_FIELD(shm::Header, bucket_counts, 320, 64),
      PIN_FIELD(shm::Header, leaves, 384, 4096),
      PIN_FIELD(shm::Header, pending_batch, 4480, 4),
      PIN_FIELD(shm::Header, pending_clears, 4484, 4),
      PIN_FIELD(shm::AccessRule, clock, 0, 8),
      PIN_FIELD(shm::AccessRule, kind, 8, 4),
      PIN_FIELD(shm::AccessRule, lfu_log_factor, 12, 4),
      PIN_FIELD(shm::AccessRule, lfu_decay_time, 16, 4),
  });
}

TEST(SegmentLayout, Item) {
  expect_pins({
      PIN(sizeof(shm::Item), 16),
      PIN_FIELD(shm::Item, deadline, 0, 8),
      PIN_FIELD(shm::Item, state, 8, 8),
      PIN(shm::make_state(0xa1'a2a3'a4a5, 0xb12, 0xc34), 0xa1a2'a3a4'a5b1'2c34),
      PIN(shm::kMaxInlineSize, 4080),
      PIN(shm::kChained, 0xfff),
  });
}

TEST(SegmentLayout, Piece) {
  expect_pins({
      PIN(sizeof(shm::Piece), 32),
      PIN_FIELD(shm::Piece, item, 0, 16),
      PIN_FIELD(shm::Piece, next, 16, 4),
      PIN_FIELD(shm::Piece, previous, 20, 4),
      PIN_FIELD(shm::Piece, key_size, 24, 4),
      PIN_FIELD(shm::Piece, value_size, 28, 4),
      PIN(shm::kPieceCapacity, 4064),
  });
}

TEST(SegmentLayout, Bucket) {
  expect_pins({
      PIN(sizeof(shm::Bucket), 64),
      PIN_FIELD(shm::Bucket, tags, 0, 11),
      PIN_FIELD(shm::Bucket, version, 12, 4),
      PIN_FIELD(shm::Bucket, overflow, 16, 4),
      PIN_FIELD(shm::Bucket, items, 20, 44),
  });
}

TEST(SegmentLayout, AccessWord) {
  expect_pins({
      PIN(shm::AccessKind::kRecency, 0),
      PIN(shm::AccessKind::kFrequency, 1),
      PIN(shm::AccessKind::kQueued, 2),
      PIN(shm::AccessKind::kModification, 3),
      PIN(shm::kTicksPerMinute, 0x40'0000),
      PIN(shm::recency_word(0x12'3456), 0x48'd158),
      PIN(shm::counted_word(shm::AccessKind::kFrequency, 0x12'3456, 7), 0x48'd01d),
      PIN(shm::queued_word(0, {.hits = 2, .in_main = 1, .ticket = 9}), 0x13a),
  });
}

// XXH3 has a different method for each of these lengths.
TEST(SegmentLayout, Hash) {
  constexpr uint64_t kSeed = 0x0123'4567'89ab'cdef;
  expect_pins({
      PIN(shm::hash_key("", kSeed), 0xa35a'1b08'9c5c),
      PIN(shm::hash_key("k", kSeed), 0xeee2'30b3'a3a2),
      PIN(shm::hash_key("greeting", kSeed), 0xaec3'7c3d'e84c),
      PIN(shm::hash_key("a longer key:123", kSeed), 0xa554'876d'7b45),
      PIN(shm::hash_key(std::string(100, 'k'), kSeed), 0x800f'02ab'aa0b),
      PIN(shm::hash_key(std::string(200, 'k'), kSeed), 0x3986'bff2'19a0),
      PIN(shm::hash_key(std::string(1000, 'k'), kSeed), 0x01aa'2372'58d5),
  });
}

TEST(SegmentLayout, PlaceOfAHash) {
  expect_pins({
      PIN(shm::tag_of(0xa1a2'a3a4'a5a6), 0xa2),
      PIN(shm::tag_of(0xa100'a3a4'a5a6), 1),
      PIN(shm::home_of(0xa1a2'a3a4'a6a6, 512), 0xa6),
      PIN(shm::home_of(0xa1a2'a3a4'a6a6, 0x2a6), 0xa6),
      PIN(shm::home_of(0xa1a2'a3a4'a6a6, 0x2a7), 0x2a6),
  });
}

}  // namespace
}  // namespace larder::test
