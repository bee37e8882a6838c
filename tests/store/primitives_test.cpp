// Patterns, integers, and the arithmetic of linear hashing.
#include <gtest/gtest.h>

#include <vector>

#include "base/glob.hpp"
#include "base/text.hpp"
#include "shm/hashing.hpp"
#include "shm/random.hpp"

namespace larder {
namespace {

using namespace std::literals;

TEST(Glob, MatchesAsRedisDoes) {
  struct Case {
    std::string_view pattern;
    std::string_view matching;
    std::string_view other;
  };
  for (const auto& [pattern, matching, other] :
       std::initializer_list<Case>{{"", "", "a"},
                                   {"a**", "a", ""},
                                   {"h?llo", "hallo", "hllo"},
                                   {"h*llo", "hllo", "hllox"},
                                   {"*ab*c", "aabbcc", "abcb"},
                                   {"[ae]", "e", "b"},
                                   {"[^e]", "a", "e"},
                                   {"[a-c]", "b", "-"},
                                   {"[c-a]", "b", "d"},
                                   {"\\*", "*", "a"},
                                   {"[\\]]", "]", "\\"},
                                   {"a\\", "a\\", "a"},
                                   {"[ab", "b", "["},
                                   {"a", "a", "A"},
                                   {"a\0?"sv, "a\0\0"sv, "a"},
                                   {"[a-\xff]", "\x80", "A"}}) {
    EXPECT_TRUE(Glob(pattern).matches(matching)) << quote(pattern);
    EXPECT_FALSE(Glob(pattern).matches(other)) << quote(pattern);
  }
}

TEST(Glob, ManyStarsDoNotExplode) {
  std::string pattern;
  for (int i = 0; i < 200; ++i) pattern += "a*";
  EXPECT_FALSE(Glob(pattern + "b").matches(std::string(5000, 'a')));
  EXPECT_TRUE(Glob(pattern + "b").matches(std::string(200, 'a') + "b"));
  EXPECT_FALSE(Glob(pattern + "b").matches(std::string(199, 'a') + "b"));
}

TEST(Text, ParsesOnlyCanonicalIntegers) {
  for (const int64_t value : {INT64_MIN, int64_t{-1}, int64_t{0}, int64_t{10}, INT64_MAX}) {
    EXPECT_EQ(parse_integer(std::to_string(value)), value);
  }
  for (const std::string_view text :
       {""sv, "-"sv, "+1"sv, " 1"sv, "1 "sv, "01"sv, "-0"sv, "-01"sv, "1.0"sv, "0x1"sv, "1\0"sv,
        "9223372036854775808"sv, "-9223372036854775809"sv}) {
    EXPECT_FALSE(parse_integer(text)) << quote(text);
  }
}

TEST(Text, QuotesAndScales) {
  EXPECT_EQ(quote("a\"\\\n\x1b\xff"), R"("a\"\\\n\x1b\xff")");
  EXPECT_EQ(human_size(1023), "1023B");
  EXPECT_EQ(human_size(3 << 19), "1.50M");
  EXPECT_EQ(human_size(UINT64_MAX), "16.00E");
}

TEST(Hashing, ASplitMovesKeysOnlyFromTheParentToTheNewBucket) {
  for (uint32_t count = 1; count < 200; ++count) {
    for (uint64_t hash = 0; hash < 512; ++hash) {
      const uint32_t after = shm::home_of(hash, count + 1);
      ASSERT_LE(after, count);
      ASSERT_EQ(shm::home_of(hash, count), after == count ? shm::parent_of(count) : after);
    }
  }
}

TEST(Hashing, ACursorVisitsEachBucketOnce) {
  for (uint32_t count = 1; count < 300; ++count) {
    std::vector<int> visits(count);
    uint32_t cursor = 0;
    do {
      ASSERT_EQ(++visits.at(shm::home_of(cursor, count)), 1);
    } while ((cursor = shm::next_cursor(cursor, count)) != 0);
    ASSERT_EQ(visits, std::vector<int>(count, 1));
  }
}

TEST(Hashing, ACursorCoversEveryHashWhateverTheTableDoes) {
  constexpr uint32_t kHashes = 128;
  shm::Random random(1);
  for (int scan = 0; scan < 300; ++scan) {
    std::vector<int> covered(kHashes);
    uint32_t cursor = 0;
    do {
      const auto count = static_cast<uint32_t>(1 + random.below(kHashes));
      for (uint32_t hash = 0; hash < kHashes; ++hash) {
        if (shm::home_of(hash, count) == shm::home_of(cursor, count)) covered[hash] = 1;
      }
      cursor = shm::next_cursor(cursor, count);
    } while (cursor != 0);
    ASSERT_EQ(covered, std::vector<int>(kHashes, 1)) << "scan " << scan;
  }
}

}  // namespace
}  // namespace larder
