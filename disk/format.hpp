// Snapshots and journals: a header, then checksummed frames of records. Little-endian throughout,
// and independent of the segment's layout. Every later version must go on reading these.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "shm/hashing.hpp"

namespace larder::disk {

static_assert(std::endian::native == std::endian::little);

// A file gets version 2 only if it holds a collection, so that the first release can
// open all other files.
inline constexpr uint32_t kVersion = 1;
inline constexpr uint32_t kVersionWithCollections = 2;

enum class FileKind : uint64_t {
  kSnapshot = 0x4e53'5245'4452'414c,  // "LARDERSN"
  kJournal = 0x4c4a'5245'4452'414c,   // "LARDERJL"
};

struct FileHeader {
  FileKind kind{};  // this and the version keep their places in every version
  uint32_t version = kVersion;
  uint32_t has_journal = 0;  // 1 for a snapshot that was taken while a journal was being written
  int64_t created_ms = 0;
  uint64_t journal = 0;  // a journal's own number; for a snapshot, the first one to replay after it
  // These four are used only in a snapshot.
  uint64_t size = 0;
  uint64_t keys = 0;
  uint64_t order = shm::kInitialOrder;  // which table serves each database, four bits apiece
  uint64_t access_clock = 0;            // no earlier than the time in any key's access word
  uint64_t checksum = 0;                // of the above
};
static_assert(sizeof(FileHeader) == 72);

// A frame is applied whole or not at all. Only a snapshot's frames are compressed, with zstd.
struct FrameHeader {
  uint32_t stored_size = 0;
  // In a snapshot, the size once decompressed. In a journal, how many of the bytes just before this
  // frame had not been synced when it was written. A power cut can leave holes only in those bytes.
  uint32_t extent = 0;
  uint64_t body_checksum = 0;  // of the stored bytes
  uint64_t checksum = 0;       // of the above, seeded with the frame's offset in the file
};
static_assert(sizeof(FrameHeader) == 24);

inline constexpr size_t kMaxFrameSize = size_t{1} << 30;

// A record states a result, so that replaying it over a later state does no harm. That is why
// records name tables and not databases: a SWAPDB is then recorded as the new order of the tables,
// which, unlike a swap, can be applied twice.
struct Record {
  enum Kind : uint8_t {
    kPut = 1,
    kRemove = 2,  // in a snapshot, it discards the collection just before it
    kDeadline = 3,
    kClear = 4,
    kOrder = 5,
    kCollection = 6,  // the key now holds these members and nothing else
    // In a journal, it puts or removes members and sets the deadline. In a snapshot, it has more
    // members of the collection just before it.
    kEdits = 7,
  };

  // `word` has this value in a journal's kEdits if earlier changes to the key may have been lost in
  // a gap of the journal.
  static constexpr uint64_t kFollowsGap = 1;
  // `word` has this value in a snapshot's kRemove if the key had a collection that could not be
  // saved. Such a record only names the key, and does not discard the record before it.
  static constexpr uint64_t kLeftOut = 1;

  bool is_of_collection() const { return kind >= kCollection; }
  bool is_left_out() const { return kind == kRemove && word == kLeftOut; }

  Kind kind = kPut;
  uint8_t table = 0;
  std::string_view key{};
  std::string_view value{};
  int64_t deadline = shm::kNoDeadline;  // Unix milliseconds
  uint64_t word = 0;                    // a snapshot's access word, the order, or a mark as above
  // For a collection, whose `value` is its members; see members.hpp.
  shm::Type type = shm::Type::kString;
  uint16_t mebibytes = 0;  // the memory that the whole collection took, rounded down
  uint32_t members = 0;    // counted by the reader
};

// The key and the value follow it.
struct [[gnu::packed]] RecordHeader {
  uint8_t kind;
  uint8_t table;
  uint32_t key_size;
  uint32_t value_size;
  int64_t deadline;
  uint64_t word;
};
static_assert(sizeof(RecordHeader) == 26);

// In a file, a collection's value begins with this.
struct [[gnu::packed]] CollectionPrefix {
  shm::Type type;
  uint16_t mebibytes;
};
static_assert(sizeof(CollectionPrefix) == 3);

constexpr uint16_t mebibytes_in(uint64_t bytes) {
  return static_cast<uint16_t>(std::min<uint64_t>(bytes >> 20, UINT16_MAX));
}

inline uint64_t checksum_of(std::string_view bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

template <class Header>
uint64_t checksum_of(const Header& header, uint64_t offset) {
  return XXH3_64bits_withSeed(&header, offsetof(Header, checksum), offset);
}

template <class T>
std::string_view bytes_of(const T& object) {
  return {reinterpret_cast<const char*>(&object), sizeof object};
}

}  // namespace larder::disk
