#include "daemon/resp/tracking.hpp"

#include "daemon/resp/session.hpp"

namespace larder::resp {
namespace {

// Whether NOLOOP hides this change from the client. An expiry or eviction during the client's own
// command is never hidden, since the client has no other way to learn of it.
bool skips_change(const Session& client, const store::Change& change) {
  return client.tracker.skips_own_writes && client.is_working() &&
         change.cause != store::Cause::kExpired && change.cause != store::Cause::kEvicted;
}

bool tracks_this_read(const Tracker& tracker) {
  using Mode = Tracker::Mode;
  return tracker.mode == Mode::kDefault ||
         tracker.mode == (tracker.caching_given ? Mode::kOptIn : Mode::kOptOut);
}

void invalidate_after_reply(Session& client, std::string_view key) {
  if (!client.awaits_reply()) return client.invalidate(key);
  client.tracker.awaited_keys.emplace_back(key);
  client.tracker.awaited_memory += sizeof(std::string) + key.size();
}

}  // namespace

Tracking::Tracking(commands::Commands& commands)
    : keyspace_(commands.engine().keyspace()),
      router_(commands.router()),
      keys_([this](uint64_t id) { return find_reader(id) != nullptr; }) {}

// ---- Turning it on and off ----

bool Tracking::start(Session& client, Tracker::Mode mode, bool skips_own_writes,
                     const Tracker::Prefixes& prefixes) {
  constexpr size_t kContainerBytes = 320;
  size_t bytes = 0;
  for (const std::string& prefix : prefixes) bytes += prefix.size();
  if (!prefixes_.has_room(prefixes.size(), bytes)) return false;

  Tracker& tracker = client.tracker;
  for (const std::string& prefix : prefixes) {
    if (!tracker.prefixes.insert(prefix).second) continue;
    prefixes_.add(prefix, client);
    tracker.prefix_memory += 2 * prefix.size() + kContainerBytes;
  }
  tracker.caching_given &= mode == tracker.mode;
  tracker.mode = mode;
  tracker.skips_own_writes = skips_own_writes;
  client.tracks_reads = true;
  // It listens only while someone tracks, so that writes cost nothing more otherwise.
  if (clients_.empty()) keyspace_.add_listener(*this);
  clients_.emplace(client.id, &client);
  return true;
}

void Tracking::stop(Session& client) {
  if (clients_.erase(client.id) == 0) return;
  for (const std::string& prefix : client.tracker.prefixes) prefixes_.remove(prefix, client);
  client.tracker = {};
  client.tracks_reads = false;
  if (!clients_.empty()) return;
  keyspace_.remove_listener(*this);
  keys_.clear();
}

// ---- Reads ----

// A read that takes several turns returns the value as it is in the last turn, and this is called
// in that same turn, so no change is missed. A transaction's reads are tracked before it commits,
// so a key that it both reads and writes is invalidated. If the transaction is abandoned, its reply
// is discarded together with its writes.
void Tracking::on_read(Session& client, const Command& command, Words words) {
  if (router_.upstream_of(client.database) != nullptr) {
    // Larder does not hear of every change on an upstream, so the client must not cache this value.
    command.for_each_key(words, [&](auto key) { invalidate_after_reply(client, key); });
  } else if (tracks_this_read(client.tracker)) {
    command.for_each_key(words,
                         [&](auto key) { track(client, keyspace_.key(client.database, key)); });
  }
}

void Tracking::track(Session& client, const store::Key& key) {
  keys_.add(key, client.id);
  while (const TrackedKeys::Entry* evicted = keys_.next_to_evict()) {
    for (const uint64_t id : evicted->readers) {
      if (Session* reader = find_reader(id)) reader->invalidate(evicted->name);
    }
    keys_.remove(*evicted);
  }
}

// As in Redis, CLIENT CACHING lasts through other CLIENT commands, and to the end of a transaction.
void Tracking::on_request_finished(Session& client) {
  const Command* command = client.last_command;
  if (client.multi.open || (command != nullptr && command->name.starts_with("client|"))) return;
  client.tracker.caching_given = false;
}

void Tracking::on_late_reply_written(Session& client) {
  client.tracker.awaited_memory = 0;
  for (const std::string& key : std::exchange(client.tracker.awaited_keys, {})) {
    client.invalidate(key);
  }
}

Session* Tracking::find_reader(uint64_t id) const {
  const auto found = clients_.find(id);
  if (found == clients_.end()) return nullptr;
  return found->second->tracker.mode == Tracker::Mode::kBroadcast ? nullptr : found->second;
}

// ---- Changes ----

void Tracking::on_commit(std::span<const store::Change> batch) {
  bool replaces_database = false;
  for (const store::Change& change : batch) {
    const bool swaps = change.kind == store::Change::kSwap;
    // Only copies come and go in a database with an upstream, and no client keeps any of them.
    if (!swaps && router_.upstream_of(change.key.database) != nullptr) continue;
    if (swaps || change.kind == store::Change::kClear) {
      replaces_database = true;
    } else if (change.had_effect()) {
      on_change(change);
    }
  }
  if (!replaces_database) return;
  for (const auto& [id, client] : clients_) client->invalidate(std::nullopt);
  keys_.clear();
}

void Tracking::on_change(const store::Change& change) {
  prefixes_.for_each_client(change.key.bytes, [&](Session& client) {
    if (!skips_change(client, change)) client.invalidate(change.key.bytes);
  });
  const TrackedKeys::Entry* entry = keys_.find(change.key);
  if (entry == nullptr) return;
  Session* writer = nullptr;
  for (const uint64_t id : entry->readers) {
    Session* reader = find_reader(id);
    if (reader == nullptr) continue;
    skips_change(*reader, change) ? void(writer = reader) : reader->invalidate(change.key.bytes);
  }
  keys_.remove(*entry);
  // A NOLOOP writer has not been told to drop the key, so it must still hear of the next change.
  if (writer != nullptr) keys_.add(change.key, writer->id);
}

}  // namespace larder::resp
