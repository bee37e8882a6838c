// The segment's format. The daemon is the only writer of every field; clients map it
// read-only. It holds offsets, never addresses. A change that a released reader would misread
// needs a new kSegmentFormat.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>

namespace larder::shm {

inline constexpr uint64_t kSegmentMagic = 0x4745'5352'4544'524c;  // "LRDERSEG"
inline constexpr uint32_t kSegmentFormat = 2;

inline constexpr int kDatabases = 16;
inline constexpr size_t kMaxKeySize = size_t{64} << 10;
inline constexpr size_t kMaxValueSize = size_t{64} << 20;
inline constexpr int64_t kNoDeadline = std::numeric_limits<int64_t>::max();

// A place in the segment, in 16-byte units: 2^32 of them reach 64 GiB. Zero is "none".
using Ref = uint32_t;
inline constexpr size_t kRefUnit = 16;
inline constexpr uint64_t kMaxSegmentSize = (uint64_t{1} << 32) * kRefUnit - (2 << 20);

// The header is page 0. Every other page is free, part of a table, or cut into equal chunks.
inline constexpr size_t kPageSize = 32 << 10;
inline constexpr Ref kRefsPerPage = kPageSize / kRefUnit;
inline constexpr size_t kMaxChunkSize = 4096;
inline constexpr size_t kHugePageSize = 2 << 20;

// ---- Items ----

// The key and then the value follow the header. Once published, only `deadline` and the access
// word change, each with one aligned store.
struct Item {
  std::atomic<int64_t> deadline;
  std::atomic<uint64_t> state;  // access word: 40 bits, key size: 12, value size: 12
};
static_assert(sizeof(Item) == 16);

inline constexpr size_t kMaxInlineSize = kMaxChunkSize - sizeof(Item);

enum class Type : uint8_t {
  kString,
  kHash,
  kSet,
  kSortedSet,
  kList,
  kNode,  // these two are no keys, but the parts of a large collection; see collection.hpp
  kLongString,
};

// No inline key is longer than kMaxInlineSize, so a larger "key size" is a code. The first release
// knows only kChained, and takes an item with any other code for that of another key.
//
//   code_of(type)   inline, and no string; collection.hpp says where its sizes are
//   kChainedTyped   a Piece, with its type in place of the value size
//   kChained        a Piece of a string, or any later Piece
inline constexpr uint32_t kChainedTyped = 0xffe;
inline constexpr uint32_t kChained = 0xfff;
constexpr uint32_t code_of(Type type) { return kMaxInlineSize + static_cast<uint32_t>(type); }

constexpr uint32_t key_size_of(uint64_t state) { return (state >> 12) & 0xfff; }
constexpr uint32_t value_size_of(uint64_t state) { return state & 0xfff; }
constexpr uint64_t access_of(uint64_t state) { return state >> 24; }
constexpr uint64_t make_state(uint64_t access, uint64_t key_size, uint64_t value_size) {
  return access << 24 | key_size << 12 | value_size;
}

// A larger item is a chain of pieces, all full but the last, that holds the key and then the value.
struct Piece {
  Item item;  // after the first piece, `deadline` holds the key's hash instead
  std::atomic<Ref> next;
  Ref previous;  // for the daemon alone; rebuilt by recovery
  std::atomic<uint32_t> key_size;
  std::atomic<uint32_t> value_size;
};
static_assert(sizeof(Piece) == 32);

inline constexpr size_t kPieceCapacity = kMaxChunkSize - sizeof(Piece);

// ---- Dicts ----

// One cache line. A slot is in use if its reference is set; tags only speed up the search.
struct Bucket {
  static constexpr int kSlots = 11;

  std::array<std::atomic<uint8_t>, kSlots> tags;  // 0 in a free slot
  uint8_t unused;
  // A home bucket's version covers its overflow too. An overflow bucket keeps
  // its home's index here.
  std::atomic<uint32_t> version;
  std::atomic<Ref> overflow;
  std::array<std::atomic<Ref>, kSlots> items;
};
static_assert(sizeof(Bucket) == 64);

// A table's buckets lie on pages, found through a leaf page of references,
// found through the header.
inline constexpr uint32_t kBucketsPerPage = kPageSize / sizeof(Bucket);
inline constexpr uint32_t kPagesPerLeaf = kPageSize / sizeof(Ref);
inline constexpr uint32_t kBucketsPerLeaf = kBucketsPerPage * kPagesPerLeaf;
inline constexpr uint32_t kLeavesPerTable = 64;
inline constexpr uint32_t kMaxBuckets = kBucketsPerLeaf * kLeavesPerTable;

// Which table serves each database, four bits apiece, so that a swap is one store.
inline constexpr uint64_t kInitialOrder = 0xfedc'ba98'7654'3210;
constexpr int table_of(uint64_t order, int database) {
  return static_cast<int>((order >> (4 * database)) & 0xf);
}

constexpr bool is_valid_order(uint64_t order) {
  uint32_t tables = 0;
  for (int database = 0; database < kDatabases; ++database)
    tables |= 1U << table_of(order, database);
  return tables == (1U << kDatabases) - 1;
}

// ---- Header ----

// What readers need to tell whether a read would change an access word; see access.hpp.
struct AccessRule {
  std::atomic<uint64_t> clock;
  std::atomic<uint32_t> kind;
  std::atomic<uint32_t> lfu_log_factor;
  std::atomic<uint32_t> lfu_decay_time;
};

// Two values of Header::fresh_until.
inline constexpr int64_t kNoUpstream = 0;
inline constexpr int64_t kNeverFresh = 1;

struct Header {
  // Fixed at creation. The first four fields keep their places in every format.
  uint64_t magic;
  uint32_t format;
  uint32_t unused;
  uint64_t id;
  uint64_t capacity;  // bytes to map; the file may be shorter
  uint64_t hash_seed;
  std::array<char, 40> boot_id;

  // Odd while the segment is in service. It rises by two before memory that a bucket's version
  // cannot protect is reused: on flush, swap, table shrinking and recovery.
  alignas(128) std::atomic<uint64_t> generation;
  std::atomic<uint64_t> order;
  // References below this, and a further page, are backed by memory. It never falls.
  std::atomic<Ref> high_water;
  AccessRule access;
  // A KeySample; see recording.hpp. It takes what was padding in the first release.
  std::atomic<int64_t> recording;

  // For a database of copies from an upstream: until when they may be read, in
  // milliseconds of CLOCK_MONOTONIC. Such a database is never swapped, and a miss in it is
  // for the daemon to answer.
  alignas(64) std::array<std::atomic<int64_t>, kDatabases> fresh_until;

  alignas(64) std::array<std::atomic<uint32_t>, kDatabases> bucket_counts;  // by table
  alignas(64) std::array<std::array<std::atomic<Ref>, kLeavesPerTable>, kDatabases> leaves;

  // What a successor must finish. Readers never look here.
  alignas(128) std::atomic<Ref> pending_batch;
  std::atomic<uint32_t> pending_clears;  // a bit for each table
};
static_assert(sizeof(Header) == 4608 && sizeof(Header) <= kPageSize);
static_assert(std::atomic<uint64_t>::is_always_lock_free);

// The rest of the header's page. The first release leaves it as zeros and never reads it.
inline constexpr size_t kControlPageOffset = 8 << 10;  // see control.hpp
inline constexpr size_t kOwnFilesOffset = 12 << 10;    // for the daemon alone
inline constexpr size_t kOwnFilesSize = 256;
static_assert(sizeof(Header) <= kControlPageOffset);

template <class T>
const T* at(const Header& segment, Ref ref) {
  return reinterpret_cast<const T*>(reinterpret_cast<const char*>(&segment) + ref * kRefUnit);
}

template <class T>
T* at(Header& segment, Ref ref) {
  return reinterpret_cast<T*>(reinterpret_cast<char*>(&segment) + ref * kRefUnit);
}

}  // namespace larder::shm
