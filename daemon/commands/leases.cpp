#include "daemon/commands/leases.hpp"

#include <algorithm>

namespace larder::commands {
namespace {

constexpr Reply kGranted{.status = Status::kMiss};
constexpr Reply kHeldByAnother{.status = Status::kConditionFailed};

void send_back(const std::weak_ptr<Completion>& waiter) {
  if (const auto client = waiter.lock()) client->complete(kHeldByAnother);
}

}  // namespace

Leases::Leases(store::Keyspace& keyspace, const store::Clock& clock)
    : keyspace_(keyspace), clock_(clock) {
  keyspace.add_listener(*this);
}

Leases::~Leases() { keyspace_.remove_listener(*this); }

void Leases::acquire(const store::Key& key, int64_t token, const shm::LeaseTerms& terms,
                     const Completion& client, Completion& asker) {
  release(token, client);
  if (held_[&client].size() >= kMaxHeld) {
    return asker.complete(failure(Status::kTooLarge,
                                  "this thread or session has 10,000 computations under way; look "
                                  "for a cycle, or run fewer at once"));
  }
  const int64_t now_us = clock_.monotonic_us();
  const Name name{key.database, key.hash};
  Lease& lease = leases_[name];
  if (lease.holders.empty() && key.bytes.size() <= kMaxKeptKeySize) lease.key = key.bytes;
  if (lease.key != key.bytes) lease.key.reset();
  // A thread that comes upon its own lease must not wait for itself.
  if (now_us >= lease.ends_us || lease.holders.back().first == &asker ||
      terms.wait_ms == shm::LeaseTerms::kInsist) {
    lease.holders.emplace_back(&client, token);
    lease.ends_us = now_us + std::clamp<int64_t>(terms.length_ms, 1, kMaxLengthMs) * 1000;
    held_[&client][token] = name;
    return asker.complete(kGranted);
  }
  if (terms.wait_ms <= 0) return asker.complete(kHeldByAnother);
  const int64_t until_us =
      std::min(lease.ends_us, now_us + std::min(terms.wait_ms, kMaxWaitMs) * 1000);
  lease.waiters.push_back({asker.weak_from_this(), until_us});
  due_us_ = std::min(due_us_, until_us);
}

bool Leases::stands(const store::Key& key, int64_t token, const Completion& client) const {
  const auto lease = leases_.find({key.database, key.hash});
  return lease != leases_.end() &&
         std::ranges::count(lease->second.holders, Holder{&client, token}) != 0;
}

void Leases::release(int64_t token, const Completion& client) {
  const auto held = held_[&client].extract(token);
  if (!held) return;
  const auto found = leases_.find(held.mapped());
  Lease& lease = found->second;
  const bool was_in_the_way = lease.holders.back() == Holder{&client, token};
  std::erase(lease.holders, Holder{&client, token});
  if (lease.holders.empty()) return end(found);
  if (!was_in_the_way) return;
  lease.ends_us = 0;
  for (const Waiter& waiter : std::exchange(lease.waiters, {})) send_back(waiter.client);
}

void Leases::release_all(const Completion& client) {
  const auto own = held_.find(&client);
  if (own == held_.end()) return;
  while (!own->second.empty()) release(own->second.begin()->first, client);
  held_.erase(&client);
}

void Leases::on_commit(std::span<const store::Change> batch) {
  if (leases_.empty()) return;
  for (const store::Change& change : batch) {
    if (change.kind == store::Change::kClear || change.kind == store::Change::kSwap) {
      end_all(change.key.database);
      if (change.kind == store::Change::kSwap) end_all(change.other_database);
    } else if (change.cause != store::Cause::kExpired && change.cause != store::Cause::kEvicted &&
               change.cause != store::Cause::kFetched) {
      cancel(change.key);
    }
  }
}

void Leases::end(Table::iterator lease) {
  if (lease == leases_.end()) return;
  const Table::node_type ended = leases_.extract(lease);
  for (const auto& [client, token] : ended.mapped().holders) held_[client].erase(token);
  for (const Waiter& waiter : ended.mapped().waiters) send_back(waiter.client);
}

void Leases::end_all(int database) {
  auto lease = leases_.lower_bound({database, 0});
  while (lease != leases_.end() && lease->first.first == database) end(lease++);
}

std::optional<uint64_t> Leases::end_covered(int database, const KeyFilter& filter, uint64_t from,
                                            const store::Budget& budget) {
  const auto is_in_database = [&](Table::iterator lease) {
    return lease != leases_.end() && lease->first.first == database;
  };
  for (auto next = leases_.lower_bound({database, from}); is_in_database(next);) {
    const auto lease = next++;
    if (const auto& key = lease->second.key; !key || filter.covers(*key)) end(lease);
    if (is_in_database(next) && budget.spent()) return next->first.second;
  }
  return std::nullopt;
}

void Leases::wake_due(int64_t now_us) {
  due_us_ = INT64_MAX;
  for (auto& [name, lease] : leases_) {
    std::erase_if(lease.waiters, [&](const Waiter& waiter) {
      if (waiter.until_us > now_us) {
        due_us_ = std::min(due_us_, waiter.until_us);
        return false;
      }
      send_back(waiter.client);
      return true;
    });
  }
}

}  // namespace larder::commands
