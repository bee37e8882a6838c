// The daemon's persistence and commands, wired up as daemon/server does it.
#pragma once

#include <deque>
#include <list>

#include "daemon/persist/persistence.hpp"
#include "tests/persistence/simulation/workload.hpp"

namespace larder::simulation {

struct Daemon final : commands::Administration {
  struct Client final : unit::PlainClient {
    using PlainClient::PlainClient;

    std::optional<Write> write;  // that has yet to finish
  };
  // A reply that waits for the journal.
  struct Held {
    uint64_t ticket;
    Model::Time after;
    Model::Time last;
  };
  // A change that must be on disk a second from then.
  struct Due {
    int64_t since_us;
    Model::Time time;
  };

  explicit Daemon(persist::Cache started) : cache(std::move(started)) {}

  store::Keyspace& keyspace() const { return cache.engine->keyspace(); }

  std::string info(std::string_view /*sections*/) override { return {}; }
  void reset_statistics() override {}
  config::Assignments describe_settings() const override { return {}; }
  Result<> change_settings(const config::Assignments& /*changes*/) override { return {}; }

  persist::Cache cache;
  std::optional<persist::Persistence> persistence;
  std::optional<commands::Commands> commands;
  std::list<Client> clients;

  std::vector<Held> held;
  std::deque<Due> due;
  bool serves = false;
  bool has_met_a_fault = false;
  uint64_t saves_seen = 0;
  std::optional<Model::Time> save_began;
  int64_t next_tick_us = 0;
};

}  // namespace larder::simulation
