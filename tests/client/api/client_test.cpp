// larder::Client, against a real daemon.
#include <gtest/gtest.h>

#include <cstdlib>
#include <larder/larder.hpp>
#include <set>

#include "tests/client/api/fixture.hpp"

namespace {
thread_local size_t allocations = 0;
}

// The other forms of new and delete are the runtime's, and stay paired with each other.
void* operator new(size_t size, const std::nothrow_t&) noexcept {
  ++allocations;
  return std::malloc(size);
}
void* operator new(size_t size) {
  if (void* memory = operator new(size, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace larder {
namespace {

using namespace std::literals;
using std::chrono::system_clock;

static_assert(!std::is_copy_constructible_v<Client>);
static_assert(std::is_nothrow_move_constructible_v<Client>);
static_assert(!std::is_constructible_v<Expiry, int>, "a bare number has no unit");
static_assert(Expiry().ms() == LARDER_NO_TTL);
static_assert(Expiry(1ns).ms() == 1 && Expiry(1.5s).ms() == 1500);
static_assert(Expiry(std::chrono::hours::max()).ms() == LARDER_NO_TTL);
static_assert(Expiry(std::chrono::hours::min()).ms() <= 0);
static_assert(Expiry(Deadline(5s)).ms() == 5000 && Expiry(Deadline(5s)).flags() == LARDER_DEADLINE);

std::string patterned(size_t size) {
  std::string value(size, '\0');
  for (size_t i = 0; i < size; ++i) value[i] = static_cast<char>((i + size) % 251);
  return value;
}

class ClientTest : public testing::Test {
 protected:
  Client open(int database = 0) { return open_client(daemon, database); }
  // Rounded up, so that the test's own running time does not show. 0 is no TTL, and -1 no key.
  int64_t hours_left(std::string_view key) {
    const auto left = client.ttl(key);
    return left ? std::chrono::ceil<std::chrono::hours>(left->value_or(1s) - 1s).count() : -1;
  }

  test::Daemon daemon;
  Client client = open();
};

TEST_F(ClientTest, DeletesByPattern) {
  ASSERT_TRUE(client.set_many({{"a:1", "v"}, {"a:2", "v"}, {"b", "v"}}));
  EXPECT_EQ(client.del_matching(std::string_view()).value_or(9), 0) << "null is not every key";
  EXPECT_EQ(client.del_matching(std::string(1025, '*')).code(), LARDER_TOO_LARGE);
  EXPECT_EQ(larder_del_matching(client.handle(), "*", 1, nullptr, 1, nullptr),
            LARDER_INVALID_ARGUMENT);
  EXPECT_EQ(client.del_matching("a:*").value_or(0), 2);
  EXPECT_TRUE(client.exists("b"));
}

TEST_F(ClientTest, CProgramPasses) {
  EXPECT_EQ(test::Process::spawn({C_TEST_PATH, daemon.socket()}).wait(), 0);
  EXPECT_EQ(*client.get("visits"), "42");
}

TEST_F(ClientTest, ValuesOfEverySizeComeBackInEveryForm) {
  std::string reused;
  for (const size_t size : {0, 1, 512, 513, 1024, 1025, 300'000, 2000, 3, 5000}) {
    const std::string value = patterned(size);
    ASSERT_TRUE(client.set("k\0ey"sv, value));
    EXPECT_EQ(client.get("k\0ey"sv).value_or("miss"), value);
    EXPECT_TRUE(client.get("k\0ey"sv, reused));
    EXPECT_EQ(reused, value);
    EXPECT_EQ(*client.get_many({"k", "k\0ey"sv}), (Client::Values{std::nullopt, value}));
    EXPECT_EQ(client.getex("k\0ey"sv, 1h).value_or("miss"), value);
    EXPECT_EQ(client.getdel("k\0ey"sv).value_or("miss"), value);
  }
  EXPECT_TRUE(client.get("k\0ey"sv, reused).miss());
  EXPECT_EQ(reused, "");
}

TEST_F(ClientTest, ShortBufferLearnsTheSize) {
  std::array<char, 4> buffer{};
  ASSERT_TRUE(client.set_many({{"fits", "abc"}, {"long", "abcde"}}));
  EXPECT_EQ(std::string_view(buffer.data(), *client.get("fits", buffer)), "abc");
  const auto answer = client.get("long", buffer);
  EXPECT_EQ(answer.code(), LARDER_BUFFER_TOO_SMALL);
  EXPECT_FALSE(answer.failed());
  EXPECT_EQ(*answer, 5U);
}

TEST_F(ClientTest, RangesCrossThePiecesOfALongValueAndStopAtItsEnd) {
  for (const size_t size : {0, 100, 20'000}) {
    const std::string value = patterned(size);
    ASSERT_TRUE(client.set("key", value));
    std::vector<size_t> offsets = {0, 1, size - 1, size, size + 1, SIZE_MAX};
    for (size_t offset = 4000; offset < 4100; ++offset) offsets.push_back(offset);
    for (const size_t offset : offsets) {
      const std::string rest = value.substr(std::min(offset, size));
      ASSERT_EQ(client.get_range("key", offset, std::string::npos).value_or("failed"), rest);
      for (const size_t count : {0, 1, 50, 9000}) {
        const std::string part = rest.substr(0, count);
        ASSERT_EQ(client.get_range("key", offset, count).value_or("failed"), part);
        std::string buffer(count, '-');
        const auto sizes = client.get_range("key", offset, buffer);
        ASSERT_TRUE(sizes && sizes->size == part.size() && sizes->total == size);
        ASSERT_EQ(buffer, part + std::string(count - part.size(), '-'));
      }
    }
  }
}

TEST_F(ClientTest, ARangeOfNoStringIsAMissOrTheWrongType) {
  std::array<std::byte, 4> buffer{};
  ASSERT_TRUE(client.hset("hash", "name", "value"));
  EXPECT_TRUE(client.get_range("absent", 0, 4).miss());
  EXPECT_TRUE(client.get_range("absent", 0, buffer).miss());
  EXPECT_EQ(client.get_range("hash", 0, 4).code(), LARDER_WRONG_TYPE);
  EXPECT_EQ(client.get_range("hash", 0, buffer).code(), LARDER_WRONG_TYPE);
}

TEST_F(ClientTest, MissAndReusedStringAllocateNothing) {
  std::string reused;
  ASSERT_TRUE(client.set_many({{"large", patterned(5000)}, {"small", patterned(100)}}));
  const size_t at_start = allocations;
  ASSERT_TRUE(client.get("large", reused));
  const size_t warm = allocations;
  ASSERT_GT(warm, at_start);

  const auto missed = client.get("absent");
  const bool hit = client.get("small", reused) && client.get("large", reused);
  EXPECT_EQ(allocations, warm);
  EXPECT_TRUE(hit);
  EXPECT_TRUE(missed.miss());
  EXPECT_FALSE(missed.failed());
}

TEST_F(ClientTest, GetManyKeepsOrderAcrossBatches) {
  std::vector<std::string> names;
  Client::Values expected(100);
  for (size_t i = 0; i < expected.size(); ++i) {
    names.push_back(std::to_string(i));
    if (i % 3 == 0) continue;
    ASSERT_TRUE(client.set(names[i], expected[i].emplace(patterned(i * 10))));
  }
  EXPECT_EQ(*client.get_many(std::vector<std::string_view>(names.begin(), names.end())), expected);
  EXPECT_EQ(client.get_many({"1", std::string(LARDER_MAX_KEY_SIZE + 1, 'k')}).code(),
            LARDER_TOO_LARGE);
}

TEST_F(ClientTest, Conditions) {
  EXPECT_FALSE(client.set("k", "0", {}, {.if_present = true}));
  EXPECT_TRUE(client.set("k", "", {}, {.if_absent = true}));
  EXPECT_EQ(client.set("k", "1", {}, {.if_absent = true}).code(), LARDER_CONDITION_FAILED);
  EXPECT_TRUE(client.set("k", "2", {}, {.if_equal = ""}));
  EXPECT_EQ(client.set("k", "3", {}, {.if_equal = ""}).code(), LARDER_CONDITION_FAILED);
  EXPECT_EQ(client.del_if_equal("k", "3").code(), LARDER_CONDITION_FAILED);
  EXPECT_TRUE(client.del_if_equal("k", "2"));
  EXPECT_TRUE(client.del("k").miss());
}

TEST_F(ClientTest, Expiries) {
  ASSERT_TRUE(client.set("k", "v", 2h));
  ASSERT_TRUE(client.set("k", "w", 9h, {.keep_ttl = true}));
  EXPECT_EQ(hours_left("k"), 2);
  ASSERT_TRUE(client.expire("k", system_clock::now() + 3h));
  EXPECT_EQ(hours_left("k"), 3);
  ASSERT_TRUE(client.getex("k", system_clock::now() + 4h));
  EXPECT_EQ(hours_left("k"), 4);
  ASSERT_TRUE(client.persist("k"));
  EXPECT_EQ(hours_left("k"), 0);
  EXPECT_EQ(client.set("k", "v", 0s).code(), LARDER_INVALID_ARGUMENT);
  ASSERT_TRUE(client.expire("k", system_clock::now() - 1h));
  EXPECT_EQ(hours_left("k"), -1);
}

TEST_F(ClientTest, BatchTakesOneKindOfExpiry) {
  const auto later = system_clock::now() + 5h;
  EXPECT_EQ(client.set_many({{"a", "1", 1h}, {"b", "2", later}}).code(), LARDER_INVALID_ARGUMENT);
  EXPECT_EQ(*client.size(), 0U);
  ASSERT_TRUE(client.set_many({{"a", "1"}, {"b", "2", later}}));
  EXPECT_EQ(hours_left("a"), 0);
  EXPECT_EQ(hours_left("b"), 5);
}

TEST_F(ClientTest, Counters) {
  const Deadline end = std::chrono::floor<std::chrono::seconds>(system_clock::now() + 1h);
  EXPECT_TRUE(client.incr("n", 1, {.if_present = true}).miss());
  EXPECT_EQ(client.incr("n", 5, {.expiry_if_new = end})->value, 5);
  const auto second = client.incr("n", -7, {.expiry_if_new = 9h});
  EXPECT_EQ(second->value, -2);
  EXPECT_EQ(second->deadline, end);
  EXPECT_EQ(client.incr("lasting")->deadline, std::nullopt);
}

TEST_F(ClientTest, AnIncrThatDidNotCountReadsAsPastAnyLimit) {
  ASSERT_TRUE(client.set("text", "v"));
  const Client closed;
  for (const int64_t by : {1, 0, -1}) {
    for (const auto& count : {client.incr("text", by), closed.incr("n", by),
                              client.incr("absent", by, {.if_present = true})}) {
      const int sign = by < 0 ? -1 : 1;
      EXPECT_FALSE(count);
      EXPECT_GT(count->value * sign, int64_t{1} << 60);
      EXPECT_LT(count->value * sign, INT64_MAX / 2);
      EXPECT_EQ(static_cast<int>(count->value), sign * INT32_MAX);
    }
  }
}

TEST_F(ClientTest, ARefusedComputationDoesNotReadAsStored) {
  Status stored;
  const auto make = [] { return "v"; };
  EXPECT_FALSE(client.get_or_compute("k", system_clock::now(), make, {.stored = &stored}));
  EXPECT_TRUE(stored.miss());
}

TEST_F(ClientTest, PostsDoNotWaitAndSyncReportsTheirFailure) {
  ASSERT_TRUE(client.set_many({{"gone", "v"}, {"text", "v", 1h}}));
  daemon.process().pause();
  EXPECT_TRUE(client.post().set("n", "1"));
  EXPECT_TRUE(client.post().incr("n", 2));
  EXPECT_TRUE(client.post().incr("text"));
  EXPECT_TRUE(client.post().expire("n", 2h));
  EXPECT_TRUE(client.post().persist("text"));
  EXPECT_TRUE(client.post().del("gone"));
  EXPECT_TRUE(client.exists("gone"));
  daemon.process().resume();

  EXPECT_EQ(client.sync().code(), LARDER_NOT_INTEGER);
  EXPECT_EQ(*client.get_many({"n", "gone"}), (Client::Values{"3", std::nullopt}));
  EXPECT_EQ(hours_left("n"), 2);
  EXPECT_EQ(hours_left("text"), 0);
  EXPECT_TRUE(client.sync());
}

TEST_F(ClientTest, ClearKeepsOtherDatabases) {
  const Client other = open(3);
  ASSERT_TRUE(client.set("k", "0") && other.set("k", "3") && client.clear());
  EXPECT_TRUE(client.exists("k").miss());
  EXPECT_EQ(*other.get("k"), "3");
  ASSERT_TRUE(client.clear_all());
  EXPECT_TRUE(other.exists("k").miss());
}

TEST_F(ClientTest, ScanWalksEveryMatch) {
  std::set<std::string> expected;
  for (int i = 0; i < 5000; ++i) {
    const std::string key = std::to_string(i);
    ASSERT_TRUE(client.post().set(key, ""));
    if (i % 10 == 7) expected.insert(key);
  }
  ASSERT_TRUE(client.sync());
  std::set<std::string> found;
  EXPECT_TRUE(client.scan("*7", [&](std::string_view key) { found.emplace(key); }));
  EXPECT_EQ(found, expected);
}

TEST_F(ClientTest, InfoAndSettings) {
  ASSERT_TRUE(client.config_set("maxmemory-policy", "allkeys-lfu"));
  EXPECT_EQ(*client.config_get("maxmemory-*"),
            (Client::Settings{{"maxmemory-policy", "allkeys-lfu"}, {"maxmemory-samples", "5"}}));
  EXPECT_NE(client.info()->find("maxmemory_policy:allkeys-lfu"), std::string::npos);
}

TEST_F(ClientTest, FailureKeepsItsOwnMessage) {
  const std::string nowhere = daemon.scratch() / "nobody.sock";
  const auto refused = Client::open({.socket = nowhere});
  EXPECT_TRUE(client.set("k", "v", -1s).failed());
  EXPECT_EQ(refused.code(), LARDER_UNAVAILABLE);
  EXPECT_NE(std::string_view(refused.message()).find(nowhere), std::string::npos);
  EXPECT_TRUE(refused->ping().failed());
  EXPECT_TRUE(refused->get("k").failed());
  EXPECT_TRUE(Client::open({.socket = nowhere, .lazy_connect = true}));
}

TEST_F(ClientTest, MoveHandsOverTheConnection) {
  Client other = open(1);
  ASSERT_TRUE(other.set("k", "v"));
  client = std::move(other);
  EXPECT_TRUE(client.exists("k"));
}

}  // namespace
}  // namespace larder
