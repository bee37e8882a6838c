// Where the release keeps each field of a snapshot and a journal.
#include "disk/format.hpp"
#include "tests/release/pins.hpp"

namespace larder::test {
namespace {

TEST(DiskLayout, FileHeader) {
  expect_pins({
      PIN(sizeof(disk::FileHeader), 72),
      PIN_FIELD(disk::FileHeader, kind, 0, 8),
      PIN_FIELD(disk::FileHeader, version, 8, 4),
      PIN_FIELD(disk::FileHeader, has_journal, 12, 4),
      PIN_FIELD(disk::FileHeader, created_ms, 16, 8),
      PIN_FIELD(disk::FileHeader, journal, 24, 8),
      PIN_FIELD(disk::FileHeader, size, 32, 8),
      PIN_FIELD(disk::FileHeader, keys, 40, 8),
      PIN_FIELD(disk::FileHeader, order, 48, 8),
      PIN_FIELD(disk::FileHeader, access_clock, 56, 8),
      PIN_FIELD(disk::FileHeader, checksum, 64, 8),
      PIN(disk::kVersion, 1),
      PIN(disk::FileKind::kSnapshot, 0x4e53'5245'4452'414c),
      PIN(disk::FileKind::kJournal, 0x4c4a'5245'4452'414c),
  });
}

TEST(DiskLayout, FrameHeader) {
  expect_pins({
      PIN(sizeof(disk::FrameHeader), 24),
      PIN_FIELD(disk::FrameHeader, stored_size, 0, 4),
      PIN_FIELD(disk::FrameHeader, extent, 4, 4),
      PIN_FIELD(disk::FrameHeader, body_checksum, 8, 8),
      PIN_FIELD(disk::FrameHeader, checksum, 16, 8),
  });
}

TEST(DiskLayout, RecordHeader) {
  expect_pins({
      PIN(sizeof(disk::RecordHeader), 26),
      PIN_FIELD(disk::RecordHeader, kind, 0, 1),
      PIN_FIELD(disk::RecordHeader, table, 1, 1),
      PIN_FIELD(disk::RecordHeader, key_size, 2, 4),
      PIN_FIELD(disk::RecordHeader, value_size, 6, 4),
      PIN_FIELD(disk::RecordHeader, deadline, 10, 8),
      PIN_FIELD(disk::RecordHeader, word, 18, 8),
      PIN(disk::Record::kPut, 1),
      PIN(disk::Record::kRemove, 2),
      PIN(disk::Record::kDeadline, 3),
      PIN(disk::Record::kClear, 4),
      PIN(disk::Record::kOrder, 5),
  });
}

TEST(DiskLayout, Checksums) {
  expect_pins({
      PIN(disk::checksum_of("greeting"), 0x1fc8'09e0'902f'8741),
      PIN(disk::checksum_of(disk::FrameHeader{1, 2, 3}, 72), 0x2a32'b7bd'3667'd5fe),
  });
}

}  // namespace
}  // namespace larder::test
