// tests/packaging/test_consumers.py compiles this once for each set of options, with UNIT naming
// its function, and links them all with main.cpp into one program.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <larder/larder.hpp>
#include <string>
#include <vector>

#define CHECK(...) check(static_cast<bool>(__VA_ARGS__), __LINE__)

namespace {

using namespace std::literals;
using larder::Client;

void check(bool holds, int line) {
  if (holds) return;
  std::fprintf(stderr, "%s:%d failed in C++ of %ld\n", __FILE__, line, __cplusplus);
  std::exit(1);
}

struct Name {
  operator std::string_view() const { return "text"; }
};

// These forms of argument worked in the first release, whose parameters were std::string_view and
// std::span. They must keep their meaning.
void first_release(const Client& cache) {
  char padded[8] = "abc";
  CHECK(cache.set("text", "abc") && *cache.get("text") == "abc"s);
  CHECK(cache.set(Name(), padded) && *cache.get("text"s) == "abc"s);
  CHECK(cache.set({"text and more", 4}, {}) && cache.get({"text"})->empty());
  CHECK(cache.set("text"sv, {padded, 5}) && *cache.get("text") == "abc\0\0"s);

  std::string grows;
  std::vector<char> fixed(2);
  std::array<char, 8> room{};
  CHECK(cache.get("text", grows) && grows.size() == 5);
  CHECK(cache.get("text", fixed).code() == LARDER_BUFFER_TOO_SMALL && fixed.size() == 2);
  CHECK(*cache.get("text", room) == 5 && *cache.get("text", padded) == 5);
  CHECK(cache.get("text", {room.data(), 5}) && !cache.get("text", {padded, padded + 4}));
  CHECK(*cache.get("text", {room.data(), 0}) == 5 && *cache.get("text", {}) == 5);

  const std::vector<larder::KeyValue> entries = {{"a", "1", 1h}, {"b", "2", {}}};
  const std::array<std::string_view, 2> keys = {entries[0].key, entries[1].key};
  CHECK(cache.set_many(entries) && cache.set_many({entries.data(), 1}) && cache.set_many({}));
  CHECK(*cache.get_many(keys) == Client::Values{"1", "2"} && cache.get_many({})->empty());
  CHECK(*cache.get_many({"a", "b"}) == *cache.get_many({"a"sv, "b"s}));
  larder_read reads[] = {{"b", 1, room.data(), room.size(), 0, 0, LARDER_MISS}};
  CHECK(cache.get_many(reads) && reads[0].status == LARDER_OK && room[0] == '2');
  CHECK(cache.expire("a", std::chrono::system_clock::now() + 1h) && cache.incr("a")->value == 2);

  CHECK(*cache.get_or_compute("page", 1h, [] { return "made"; }) == "made"s);
  CHECK(cache.get_or_compute("none", 1h, [] { return std::nullopt; }).failed());
  int found = 0;
  CHECK(cache.scan("pa*", [&](std::string_view) { ++found; }) && found == 1);
  const auto member = &Client::exists;
  CHECK((cache.*member)("page"));

#if __cplusplus >= 202002L
  struct Block {
    operator std::span<char>() { return bytes; }
    char bytes[8];
  } block{};
  CHECK(cache.get("text", std::span(room)) && cache.get("text", block));
  CHECK(cache.get("text", {room.begin(), room.end()}) && cache.get("text", {room.begin(), 5}));
  CHECK(*cache.get("text", {fixed.begin(), fixed.end()}) == 5);
  CHECK(cache.set("text", {grows.begin(), grows.end() - 3}) && *cache.get("text") == "ab"s);
  CHECK(cache.set_many(std::span(entries)) && cache.get_many(std::span(reads)));
  CHECK(cache.get_many({keys.begin(), keys.end()})->size() == 2);
  CHECK(cache.set("a", "5", {}, {.keep_ttl = true, .if_equal = "1"}));
  CHECK(cache.incr("a", 1, {.expiry_if_new = 1min})->deadline > std::chrono::sys_days());
#endif
}

template <class Byte>
void bytes_of_type(const Client& cache) {
  const std::array<Byte, 2> key = {Byte{'k'}, Byte{0}};
  const std::vector<Byte> value = {Byte{'v'}, Byte{0}, Byte{'w'}};
  std::vector<Byte> room(3);
  CHECK(cache.set(key, value) && *cache.get("k\0"sv) == "v\0w"s);
  CHECK(*cache.get(key, room) == 3 && room == value);
  CHECK(*cache.get_many({key, "absent"}) == Client::Values{"v\0w"s, std::nullopt});
  CHECK(cache.get_range(key, 2, room)->size == 1 && *cache.get_range(key, 2, 9) == "w"s);
  CHECK(cache.del_if_equal(key, {value.data(), value.size()}));

  CHECK(*cache.get_or_compute(key, 1h, [&] { return value; }) == "v\0w"s && cache.del(key));
  CHECK(cache.get_or_compute(key, 1h, [] { return std::optional<std::vector<Byte>>(); }).failed());
  CHECK(*cache.get_or_compute(key, 1h, [&] { return std::optional(key); }) == "k\0"s);
  CHECK(cache.set_many({{"k\0"sv, larder::as_string_view(value)}}) &&
        *cache.getdel(key) == "v\0w"s);

  std::array<Byte, 2> field{};
  CHECK(cache.hset(key, value, key) && cache.hget(key, value, field) && field == key);
  CHECK(*cache.hdel(key, {value, "absent"}) == 1);
  CHECK(cache.sadd(key, {value}) && cache.sismember(key, value) && cache.command({"DEL", key}));

#if __cplusplus >= 202002L
  CHECK(cache.set(std::span(key), std::span(value).last(1)));
  CHECK(*cache.get(std::as_bytes(std::span(key)), std::span(room)) == 1 && room[0] == Byte{'w'});
#endif
}

static_assert(!std::is_convertible_v<std::vector<int>&, larder::BytesArg>);
static_assert(!std::is_convertible_v<const std::vector<std::byte>&, larder::BufferArg>);
static_assert(!std::is_convertible_v<std::vector<std::byte>, larder::BufferArg>);
static_assert(!std::is_convertible_v<const unsigned char*, larder::BytesArg>, "it has no size");

}  // namespace

// Every unit passes get_or_compute() this same type, so the linker would merge the copies if their
// names were the same.
void UNIT(const Client& cache, std::string (*throws)()) {
  CHECK(cache.clear());
  first_release(cache);
  bytes_of_type<char>(cache);
  bytes_of_type<unsigned char>(cache);
  bytes_of_type<std::byte>(cache);

  CHECK(*cache.get_or_compute("page", 1h, throws) == "made"s);
#ifdef __cpp_exceptions
  try {
    CHECK(cache.get_or_compute("absent", 1h, throws) && false);
  } catch (int) {
  }
#endif
}
