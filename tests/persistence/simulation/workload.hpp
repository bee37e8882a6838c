#pragma once

#include "tests/persistence/simulation/model.hpp"
#include "tests/persistence/simulation/random.hpp"
#include "tests/store/plain_client.hpp"

namespace larder::simulation {

// A write of any kind.
class Write {
 public:
  // `collections` is how many writes in a hundred are to the keys that mostly hold collections.
  Write(Random& random, uint64_t collections);
  static Write flush_all();

  enum class Outcome { kUnfinished, kRefused, kDone };
  // It is run again if it is unfinished.
  Outcome run(commands::Commands& commands, unit::PlainClient& client) const;

  // For a transaction: its commands' changes one by one, worked out without the daemon's help. Its
  // commit must have the effect of them all. Empty for any other write.
  std::vector<store::Change> changes(const store::Keyspace& keyspace) const;

 private:
  struct Step {
    store::Change::Kind kind;
    int database;
    std::string key;
    std::string_view value;
    int64_t ttl;
    bool sets_field = false;  // of a hash, in place of the key's value
  };

  Write() = default;
  void choose_for_collection(Random& random);
  Outcome run_transaction(commands::Commands& commands, unit::PlainClient& client) const;

  // It is one of these three: a record, a Redis command, or the steps of a transaction.
  commands::Request record_;
  unit::PlainClient::Command command_;
  std::vector<Step> steps_;
  std::string key_;
};

}  // namespace larder::simulation
