#include "bench/collections.hpp"

#include <fmt/format.h>

#include <stdexcept>

#include "bench/rows.hpp"
#include "tests/support/interrupt.hpp"

namespace larder::bench {
namespace {

constexpr size_t kFieldSize = 8;
constexpr size_t kMembersInACommand = 100;
constexpr size_t kCommandsInFlight = 50;

// No two numbers give the same result, since each step can be undone.
uint32_t scrambled(uint32_t number) {
  number *= 0x9e3779b1;
  number ^= number >> 15;
  return number * 0x85ebca6b;
}

// It is all letters, since a server may keep a number in fewer bytes.
std::string member_text(uint32_t number, size_t size) {
  std::string text(size, 'x');
  const uint32_t bits = scrambled(number);
  for (size_t i = 0; i < kFieldSize; ++i) text[i] = static_cast<char>('a' + (bits >> 4 * i & 15));
  return text;
}

size_t room_for(const Collections& collections) {
  const size_t members = collections.keys * collections.members;
  return members * (128 + 4 * collections.member_size) + (size_t{8} << 20);
}

}  // namespace

void CollectionType::append_member(Words& words, uint32_t number, size_t size) const {
  if (shape == kScoreAndMember) words.push_back(std::to_string(scrambled(~number)));
  if (shape == kFieldAndValue) append_name(words, number, size);
  words.push_back(member_text(number, shape == kFieldAndValue ? size - kFieldSize : size));
}

void CollectionType::append_name(Words& words, uint32_t number, size_t size) const {
  if (shape == kElement) return;
  words.push_back(member_text(number, shape == kFieldAndValue ? kFieldSize : size));
}

void Collections::load(RedisConnection& server) const {
  size_t in_flight = 0;
  for (size_t number = 0; number < keys * members;) {
    const size_t key = number / members;
    Words words = {std::string(type.add), std::string(text_of(key_of(key)))};
    const size_t end = std::min(number + kMembersInACommand, (key + 1) * members);
    for (; number < end; ++number) type.append_member(words, number, member_size);
    server.send_words(words);
    if (++in_flight < kCommandsInFlight && number < keys * members) continue;
    test::throw_if_interrupted();
    for (; in_flight > 0; --in_flight) server.receive();
  }
}

void Collections::check(RedisConnection& server) const {
  for (size_t first = 0; first < keys; first += kCommandsInFlight) {
    const size_t end = std::min(first + kCommandsInFlight, keys);
    for (size_t key = first; key < end; ++key) server.send(type.count, text_of(key_of(key)));
    for (size_t key = first; key < end; ++key) {
      const auto found = static_cast<size_t>(server.receive()->integer);
      if (found == members) continue;
      throw std::runtime_error(
          fmt::format("a {} has {} members, and not {}", type.name, found, members));
    }
  }
}

CollectionServers::CollectionServers(const Options& options, const Collections& collections)
    : larder_(room_for(collections)), rival_(options.servers().back(), {}) {
  for (size_t index = 0; index < kCount; ++index) {
    RedisConnection connection = connect(index);
    collections.load(connection);
    collections.check(connection);
  }
}

RedisConnection CollectionServers::connect(size_t index) {
  return RedisConnection::open(server(index).name(),
                               index == 0 ? larder_.socket() : rival_.socket());
}

void rows::collections_memory(Bench& bench) {
  const size_t members = ((bench.options().keys - 1) / kSmallCollection + 1) * kSmallCollection;
  constexpr std::string_view kColumns = "  {:<12}{:>20}{:>7}{:>9}{:>15}{:>9}{:>16}\n";
  fmt::print(
      "  Bytes a member, with its own. Larder's are the whole segment and what the daemon has\n"
      "  grown by. The rival's are the used_memory of {}.\n",
      bench.options().servers().back());
  fmt::print(kColumns, "", "keys x members", "size", "Larder", "(used_memory)", "rival",
             "Larder / rival");
  for (const CollectionType& type : kCollectionTypes) {
    for (const size_t each : {kSmallCollection, members}) {
      for (const size_t size : {16, 64}) {
        CollectionServers servers(bench.options(), {type, members / each, each, size});
        const auto larder = static_cast<double>(servers.server(0).memory());
        const auto rival = static_cast<double>(servers.server(1).memory());
        const auto used = static_cast<double>(servers.larder().daemon().info_number("used_memory"));
        const auto share = [&](double bytes) {
          return fmt::format("{:.1f}", bytes / static_cast<double>(members));
        };
        fmt::print(kColumns, type.name, fmt::format("{} x {}", members / each, each), size,
                   share(larder), share(used), share(rival), fmt::format("{:.2f}", larder / rival));
        std::fflush(stdout);
      }
    }
  }
}

}  // namespace larder::bench
