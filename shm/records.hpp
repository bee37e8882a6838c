// Requests and their answers. Numbers are never reused and fields are only ever added.
#pragma once

#include <cstddef>
#include <cstdint>

namespace larder::shm {

// The values of larder_status.
enum class Status : uint32_t {
  kOk = 0,
  kMiss = 1,
  kBufferTooSmall = 2,
  kOutOfMemory = 3,
  kUnavailable = 4,
  kOutcomeUnknown = 5,
  kConditionFailed = 6,
  kInvalidArgument = 7,
  kNotInteger = 8,
  kTooLarge = 9,
  kPermissionDenied = 10,
  kIncompatible = 11,
  kComputeFailed = 12,
  kCommandFailed = 13,
  kWrongType = 14,
  // The Python package has 15. These two are the library's, and no daemon sends them.
  kPending = 16,
  kQueueFull = 17,
};

// Each has a row in operations.hpp.
enum class Op : uint8_t {
  kPiece = 1,  // value: part of the payload of the request with this number; amount: its whole size
  kMore = 2,   // asks for the last reply's data from offset `amount`
  kPing = 3,
  kGet = 4,         // amount: the room for the value
  kPeek = 5,        // the deadline alone, and no access
  kSet = 6,         // time; extra: the expected value
  kSetMany = 7,     // value: a BatchEntry, a key and a value for each write
  kDelete = 8,      // extra: the expected value
  kGetDelete = 9,   // amount: the room for the value
  kGetExpire = 10,  // time; amount: the room for the value
  kIncrement = 11,  // amount; time: for a new key
  kExpire = 12,     // time
  kPersist = 13,
  kClear = 14,
  kClearAll = 15,
  kScan = 16,  // key: the pattern; value: the cursor, in 8 bytes; amount: the count
  kSize = 17,
  kInfo = 18,       // key: the section
  kConfigGet = 19,  // key: the pattern
  kConfigSet = 20,  // key: the name
  kSave = 21,
  // In these three, amount names the lease. The client chooses it.
  kLease = 22,    // value: LeaseTerms. Miss: granted. Otherwise read again: someone else had it.
  kFulfil = 23,   // a set, if the lease still stands; it ends either way
  kRelease = 24,  // ends the lease
  kSurvey = 25,   // a scan that lists a KeyFacts before each key
  kGetMany = 26,  // value: a WantedEntry and a key for each read; the reply has FoundEntries
  // value: a Redis command's words, as a list. The reply is one ReplyNode and its elements. An
  // error as the whole reply is a failure instead, whose message starts with the error's code.
  kCommand = 27,
};

// The first six are the C API's.
inline constexpr uint8_t kPost = 1 << 0;
inline constexpr uint8_t kDeadline = 1 << 1;
inline constexpr uint8_t kKeepTtl = 1 << 2;
inline constexpr uint8_t kIfAbsent = 1 << 3;
inline constexpr uint8_t kIfPresent = 1 << 4;
inline constexpr uint8_t kIfEqual = 1 << 5;
inline constexpr uint8_t kStreamed = 1 << 7;  // the payload came before, in pieces
inline constexpr uint8_t kKnownFlags =
    kPost | kDeadline | kKeepTtl | kIfAbsent | kIfPresent | kIfEqual | kStreamed;

// Starts a cell. Its payload follows it: the key, the value and the extra bytes.
struct Record {
  uint64_t number = 0;  // from 1, rising
  uint8_t header_size = sizeof(Record);
  Op op{};
  uint8_t flags = 0;
  uint8_t database = 0;
  uint32_t key_size = 0;
  uint32_t value_size = 0;
  uint32_t extra_size = 0;
  int64_t time = 0;  // a TTL, or with kDeadline a Unix time; kNoDeadline for neither
  int64_t amount = 0;

  uint64_t payload_size() const { return uint64_t{key_size} + value_size + extra_size; }
};
static_assert(sizeof(Record) == 40);

struct BatchEntry {
  uint32_t key_size;
  uint32_t value_size;
  int64_t time;
};
static_assert(sizeof(BatchEntry) == 16);

inline constexpr size_t kMaxBatchKeys = size_t{1} << 20;
inline constexpr size_t kMaxBatchBytes = size_t{128} << 20;  // of keys and values
inline constexpr size_t kMaxPayloadSize = kMaxBatchBytes + kMaxBatchKeys * sizeof(BatchEntry);

struct WantedEntry {
  uint32_t key_size;
  uint32_t room;  // for the value
};
static_assert(sizeof(WantedEntry) == 8);

inline constexpr size_t kMaxWantedKeys = 4096;
inline constexpr size_t kMaxWantedBytes = size_t{1} << 20;  // of the whole request

// In any order, each followed by its value if that is OK. Values past the request's amount of
// bytes, or 64 MiB, are left out.
struct FoundEntry {
  uint32_t index;
  uint32_t size;
  int64_t deadline;
  Status status;
  uint32_t unused = 0;
};
static_assert(sizeof(FoundEntry) == 24);

struct LeaseTerms {
  static constexpr int64_t kInsist = -1;  // as wait_ms: grant it even if someone else holds one

  int64_t length_ms;     // after which it is someone else's turn
  int64_t wait_ms;       // for someone else's lease to end
  int64_t stale_for_ms;  // a value with no more than this left to live needs computing
};
static_assert(sizeof(LeaseTerms) == 24);

struct KeyFacts {
  uint64_t value_size;
  int64_t deadline;
};
static_assert(sizeof(KeyFacts) == 16);

// A reply that lists strings puts this before each.
using ListedSize = uint32_t;

inline constexpr size_t kMaxCommandWords = size_t{1} << 20;

// One value in the reply to a kCommand, as RESP2 would give it. It is followed by a string's bytes,
// or by an array's elements.
struct [[gnu::packed]] ReplyNode {
  enum Kind : uint8_t { kNull = 0, kInteger = 1, kString = 2, kStatus = 3, kError = 4, kArray = 5 };

  Kind kind;
  int64_t number;  // the integer, or how many bytes or elements follow
};
static_assert(sizeof(ReplyNode) == 9);

}  // namespace larder::shm
