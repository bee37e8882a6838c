#include "tests/simulation/workload.hpp"

namespace larder::simulation {
namespace {

// It does not compress, so that a snapshot needs as much of the disk as the keys do of memory.
std::string_view random_value(Random& random) {
  constexpr size_t kLongest = 40 << 10;
  static const std::string noise = [] {
    std::string bytes(1 << 20, '\0');
    Random source(1);
    for (char& byte : bytes) byte = static_cast<char>(source.next());
    return bytes;
  }();
  const size_t size = random.below(random.pick<size_t>({20, 600, 6000, 6000, 6000, kLongest}));
  return std::string_view(noise).substr(random.below(noise.size() - kLongest), size);
}

}  // namespace

std::function<commands::Reply()> random_request(Random& random, commands::Commands& commands) {
  using shm::Op;
  const int database = static_cast<int>(random.below(kTables));
  const auto random_key = [&] { return key_name(static_cast<int>(random.below(kKeysInATable))); };
  const std::string name = random_key();
  const std::string other = random_key();
  const std::string_view value = random_value(random);
  const std::string_view other_value = random_value(random);
  const auto ttl = static_cast<int64_t>(1 + random.below(random.pick({500, 20'000})));
  const uint64_t kind = random.below(200);

  return [=, &commands]() -> commands::Reply {
    const store::Keyspace& keyspace = commands.engine().keyspace();
    const store::Key key = keyspace.key(database, name);
    if (kind < 95) return commands.run({.op = Op::kSet, .key = key, .value = value});
    if (kind < 120) return commands.run({.op = Op::kSet, .key = key, .value = value, .time = ttl});
    if (kind < 148) return commands.run({.op = Op::kDelete, .key = key});
    if (kind < 160) return commands.run({.op = Op::kExpire, .key = key, .time = ttl});
    if (kind < 166) return commands.run({.op = Op::kPersist, .key = key});
    if (kind < 167) return commands.run({.op = Op::kClear, .key = key});

    // The front for Redis clients makes this check for the rest.
    const std::string_view refusal = commands.durability().refusal(/*only_removes=*/false);
    if (!refusal.empty()) return commands::failure(shm::Status::kUnavailable, refusal);
    if (kind < 172) return commands.swap(0, 1);
    if (kind < 180) return commands.splice(key, std::nullopt, value.substr(0, 100));
    if (kind < 186 && name != other) {
      return commands.transfer(key, keyspace.key(database, other), store::Cause::kRename, true);
    }
    const std::array<std::string_view, 4> pairs = {name, value, other, other_value};
    return commands.set_pairs(database, pairs, /*if_all_absent=*/false);
  };
}

}  // namespace larder::simulation
