#include "tests/persistence/simulation/workload.hpp"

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

// Two keys for each type, so that their collections grow larger than a frame.
constexpr int kCollectionKeys = 8;
constexpr std::array<const char*, 4> kAdders{"hset", "sadd", "zadd", "rpush"};

// Names come again and again. A few are too long to lie in a leaf.
std::string random_name(Random& random) {
  const uint64_t number = random.below(400);
  return std::to_string(number) + std::string(number % 50 == 0 ? 300 : number % 90, 'n');
}

void add_members(Random& random, int type, unit::PlainClient::Command& command) {
  const auto longest = random.pick<size_t>({10, 100, 100, 9000});
  for (auto left = random.pick({1, 3, longest > 100 ? 6 : 150}); left != 0; --left) {
    if (type == 2) command.push_back(std::to_string(static_cast<int>(random.below(90)) - 9) + ".5");
    if (type != 3) command.push_back(random_name(random));
    if (type == 0 || type == 3) command.emplace_back(random_value(random).substr(0, longest));
  }
}

}  // namespace

void Write::choose_for_collection(Random& random) {
  const auto index = static_cast<int>(random.below(random.pick({4, 4, kCollectionKeys})));
  const int type = random.one_in(10) ? static_cast<int>(random.below(4)) : index % 4;
  const std::string other = key_name(random.one_in(4) ? (index + 1) % 4 : index ^ 4);
  const auto number = [&](uint64_t limit) { return std::to_string(random.below(limit)); };
  key_ = key_name(index);
  const uint64_t kind = random.below(100);
  if (kind < 55) {
    command_ = {type == 3 && random.one_in(2) ? "lpush" : kAdders[type], key_};
    add_members(random, type, command_);
  } else if (kind < 70 && type != 3) {
    command_ = {std::array{"hdel", "srem", "zrem"}[type], key_};
    for (auto left = random.pick({5, 200}); left != 0; --left) {
      command_.push_back(random_name(random));
    }
  } else if (kind < 70) {
    command_ = random.pick<unit::PlainClient::Command>({{"lpop", key_, number(100)},
                                                        {"rpop", key_, number(5)},
                                                        {"ltrim", key_, number(9), number(200)},
                                                        {"lset", key_, number(9), "set"},
                                                        {"linsert", key_, "before", "set", "new"},
                                                        {"lmove", key_, other, "left", "right"}});
  } else if (kind < 90) {
    command_ = random.pick<unit::PlainClient::Command>({{"del", key_},
                                                        {"set", key_, "a string"},
                                                        {"pexpire", key_, number(2000)},
                                                        {"persist", key_},
                                                        {"rename", key_, other},
                                                        {"copy", key_, other, "replace"},
                                                        {"move", key_, number(kTables)},
                                                        {"sunionstore", other, key_, other}});
  } else {
    using enum store::Change::Kind;
    for (uint64_t left = 2 + random.below(4); left != 0; --left) {
      const auto step = random.pick({kPut, kPut, kPut, kPut, kRemove, kDeadline});
      steps_.push_back({step, static_cast<int>(random.below(kTables)),
                        key_name(random.pick({0, 4})), random_value(random).substr(0, 4000), 20'000,
                        step == kPut});
    }
  }
}

Write::Write(Random& random, uint64_t collections) {
  using shm::Op;
  const auto random_database = [&] { return static_cast<int>(random.below(kTables)); };
  const auto random_key = [&] { return key_name(static_cast<int>(random.below(kKeysInATable))); };
  const auto random_ttl = [&] {
    return static_cast<int64_t>(1 + random.below(random.pick({500, 20'000})));
  };
  const auto text = [&] { return std::string(random_value(random)); };
  record_.key.database = random_database();
  if (random.below(100) < collections) {
    choose_for_collection(random);
    return;
  }
  key_ = random_key();
  const uint64_t kind = random.below(230);
  if (kind < 120) {
    record_.op = Op::kSet;
    record_.value = random_value(random);
    if (kind >= 95) record_.time = random_ttl();
  } else if (kind < 167) {
    record_.op = kind < 148   ? Op::kDelete
                 : kind < 160 ? Op::kExpire
                 : kind < 166 ? Op::kPersist
                              : Op::kClear;
    record_.time = random_ttl();
  } else if (kind < 172) {
    command_ = {"swapdb", "0", "1"};
  } else if (kind < 180) {
    command_ = {"append", key_, text().substr(0, 100)};
  } else if (kind < 186) {
    command_ = {"rename", key_, random_key()};
  } else if (kind < 200) {
    command_ = {"mset", key_, text(), random_key(), text()};
  } else {
    using enum store::Change::Kind;
    for (uint64_t left = 2 + random.below(4); left != 0; --left) {
      const auto step = random.pick({kPut, kPut, kRemove, kDeadline});
      steps_.push_back({step, random_database(), random.one_in(3) ? key_ : random_key(),
                        step == kPut ? random_value(random).substr(0, 8000) : "", random_ttl()});
    }
  }
}

Write Write::flush_all() {
  Write write;
  write.record_.op = shm::Op::kClearAll;
  return write;
}

Write::Outcome Write::run(commands::Commands& commands, unit::PlainClient& client) const {
  if (!steps_.empty()) return run_transaction(commands, client);
  if (!command_.empty()) {
    client.database = record_.key.database;
    if (!client.execute(command_)) return Outcome::kUnfinished;
    return client.reply_text().starts_with("-MISCONF") ? Outcome::kRefused : Outcome::kDone;
  }
  commands::Request record = record_;
  record.key = commands.engine().keyspace().key(record.key.database, key_);
  if (!commands.execute(client, record)) return Outcome::kUnfinished;
  return client.status == shm::Status::kUnavailable ? Outcome::kRefused : Outcome::kDone;
}

Write::Outcome Write::run_transaction(commands::Commands& commands,
                                      unit::PlainClient& client) const {
  const auto run_steps = [&](commands::Transaction&) -> commands::Commands::Abort {
    for (const auto& [kind, database, key, value, ttl, sets_field] : steps_) {
      using unit::PlainClient;
      const std::string time = std::to_string(ttl);
      client.database = database;
      client.execute_nested(
          sets_field ? PlainClient::Command{"hset", key, field_for(value), std::string(value)}
          : kind == store::Change::kPut
              ? PlainClient::Command{"psetex", key, time, std::string(value)}
          : kind == store::Change::kRemove ? PlainClient::Command{"del", key}
                                           : PlainClient::Command{"pexpire", key, time});
      if (client.reply_text().starts_with('-')) return client.reply_text();
    }
    return std::nullopt;
  };
  commands::Commands::Abort abort;
  commands.operations().run_slice(client.progress(), [&] { abort = commands.transact(run_steps); });
  return abort ? Outcome::kRefused : Outcome::kDone;
}

std::vector<store::Change> Write::changes(const store::Keyspace& keyspace) const {
  std::vector<store::Change> all;
  for (const auto& [kind, database, key, value, ttl, sets_field] : steps_) {
    all.push_back({.kind = kind,
                   .cause = sets_field ? store::Cause::kEdit : store::Cause::kSet,
                   .key = keyspace.key(database, key),
                   .value = value,
                   .deadline = keyspace.now() + ttl});
  }
  return all;
}

}  // namespace larder::simulation
