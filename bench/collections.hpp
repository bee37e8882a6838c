// What the rows about hashes, sets, sorted sets and lists share.
#pragma once

#include "bench/bench.hpp"

namespace larder::bench {

using Words = std::vector<std::string>;

inline constexpr size_t kSmallCollection = 10;  // members

struct CollectionType {
  enum Shape : uint8_t { kFieldAndValue, kMember, kScoreAndMember, kElement };

  std::string_view name;
  Shape shape;
  std::string_view add;
  std::string_view remove;
  std::string_view count;

  // Appends the words by which `add` takes the member with this number, which has `size` bytes, at
  // least 16. A hash's field has 8 of them. Members and scores are in no order by their numbers.
  void append_member(Words& words, uint32_t number, size_t size) const;
  // The same for `remove`. A list's takes none.
  void append_name(Words& words, uint32_t number, size_t size) const;
};

inline constexpr auto kCollectionTypes = std::to_array<CollectionType>({
    {"hash", CollectionType::kFieldAndValue, "HSET", "HDEL", "HLEN"},
    {"set", CollectionType::kMember, "SADD", "SREM", "SCARD"},
    {"sorted set", CollectionType::kScoreAndMember, "ZADD", "ZREM", "ZCARD"},
    {"list", CollectionType::kElement, "RPUSH", "LPOP", "LLEN"},
});

// An empty larderd that Redis clients can reach too.
class LarderWithFront {
 public:
  explicit LarderWithFront(size_t maxmemory)
      : store_({}, "none", maxmemory, "allkeys-lru", {"--unixsocket", socket()}) {}

  LarderStore& store() { return store_; }
  std::string socket() const { return folder_ / "socket"; }

 private:
  test::Scratch folder_ = test::Scratch::on_disk();
  LarderStore store_;
};

// Collections of one type and size. They have the keys key_of(0), key_of(1) and so on, and their
// members are numbered from 0 in the same order.
struct Collections {
  CollectionType type;
  size_t keys;
  size_t members;  // of each
  size_t member_size;

  void load(RedisConnection& server) const;
  // Throws unless each has its number of members.
  void check(RedisConnection& server) const;
};

// Larder and the rival, in that order, each newly started and loaded with the collections.
class CollectionServers {
 public:
  static constexpr size_t kCount = 2;

  CollectionServers(const Options& options, const Collections& collections);

  LarderStore& larder() { return larder_.store(); }
  Server& server(size_t index) { return index == 0 ? static_cast<Server&>(larder()) : rival_; }
  RedisConnection connect(size_t index);

 private:
  LarderWithFront larder_;
  RedisStore rival_;
};

}  // namespace larder::bench
