// Where a request goes in a database that has an upstream: to the local copies, or on to that
// server. Records and Redis commands take the same routes.
#pragma once

#include <array>

#include "daemon/commands/client.hpp"
#include "daemon/commands/command_table.hpp"
#include "daemon/commands/operations.hpp"
#include "daemon/commands/upstream.hpp"

namespace larder::commands {

class Router {
 public:
  // kUncounted only asks whether the key holds a string, for a lease. It counts no hit or miss.
  enum class Reading { kValue, kPresence, kUncounted };

  Router(store::Keyspace& keyspace, Operations& operations, Statistics& statistics)
      : keyspace_(keyspace), operations_(operations), statistics_(statistics) {}

  void set_upstream(int database, Upstream* upstream) { upstreams_[database] = upstream; }
  Upstream* upstream_of(int database) const { return upstreams_[database]; }
  bool is_transparent(int database) const {
    return upstreams_[database] != nullptr && upstreams_[database]->settings().transparent;
  }
  Forwarder& forwarder_of(Client& client, int database);

  // The request's database has an upstream. False if it is to run on the local copies.
  bool route(Client& client, const Request& request, reply::Writer& out);
  // Whether the request can be routed while the client awaits replies, and then runs in its order.
  bool may_follow(Client& client, const Request& request);

  // The key, unless reading it is a matter for its upstream.
  Entry find_locally(const store::Key& key);
  // From the local copy if there is one, and then at once. Only kValue gives the value, and only if
  // it is no longer than `room`.
  void read(const store::Key& key, Reading reading, size_t room, Upstream::Done done);
  // The total size of the keys' local values, so that a reply that would be too long is never
  // copied. It stops counting once the total is past the limit.
  size_t size_of_local_values(int database, Words keys);

  // gathering.cpp. In any database: a client that cannot read the segment sends this too.
  void get_many(const Request& request, Completion& completion);

 private:
  Route route_of(const Request& request) const;
  // Why a command cannot take its route. Empty if it can.
  std::string_view refusal_of(const Request& request, Route route) const;
  bool has_copies(const Client& client, const Request& request, Route route);
  void fetch(Client& client, const Request& request, Route route);
  void forward(Client& client, const Request& request);
  void forward_lease(const Request& request, Completion& client);
  void forward_fulfil(Request request, Client& client, Upstream::Done answer);

  // gathering.cpp
  void fetch_for_command(Client& client, const Request& request, Reading reading);
  bool answer_long_first_key(const Request& request, Completion& completion);

  store::Keyspace& keyspace_;
  Operations& operations_;
  Statistics& statistics_;
  std::array<Upstream*, shm::kDatabases> upstreams_{};
};

// Whether a COPY has the option DB.
bool names_database_option(Words copy);

// Completes the request, if its client is still there by then.
inline Upstream::Done answer_to(Completion& completion) {
  return [weak = completion.weak_from_this()](const Reply& reply) {
    if (const auto client = weak.lock()) client->complete(reply);
  };
}

}  // namespace larder::commands
