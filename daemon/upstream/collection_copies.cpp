// Copies of hashes and sets. No client waits for such a copy: the read that missed is forwarded, so
// it costs no more than it would without Larder, however large the key turns out to be.
#include "base/log.hpp"
#include "daemon/upstream/copies.hpp"
#include "daemon/upstream/writes.hpp"

namespace larder::upstream {
namespace {

constexpr int64_t kMaxMembers = 4096;
constexpr size_t kMaxBytes = 1 << 20;  // of names and values
// MEMORY USAGE counts the upstream's overhead too, and only estimates.
constexpr int64_t kMaxUpstreamBytes = 4 << 20;
constexpr size_t kMaxFetches = 64;

// Pauses before a key is fetched again: a long one if it could not be copied, and otherwise one
// that grows with its size. So a key that is written all the time is fetched at 1 MB/s at most.
constexpr int64_t kUnfitPauseUs = 10'000'000;
constexpr int64_t kPauseUsPerByte = 1;
constexpr size_t kBytesWithoutPause = 4096;

size_t size_of(const std::vector<Value>& members) {
  size_t bytes = 0;
  for (const Value& each : members) bytes += each.text.size();
  return bytes;
}

}  // namespace

struct Copies::CollectionFetch {
  std::shared_ptr<Fetch> fetch;
  shm::Type type;
  int64_t deadline = shm::kNoDeadline;

  const std::string& key() const { return fetch->key; }
  bool is_hash() const { return type == shm::Type::kHash; }
};

void Copies::fetch_collection(std::string_view key, shm::Type type) {
  if (collection_fetches_.contains(key) || shared_.collection_fetches == kMaxFetches ||
      paused_collections_.contains(key, now_us())) {
    return;
  }
  ++shared_.collection_fetches;
  const CollectionFetch fetch{begin(collection_fetches_, key), type};
  send_tracked(fetch.fetch,
               {{fetch.is_hash() ? "HLEN" : "SCARD", fetch.key()},
                {"PTTL", fetch.key()},
                {"MEMORY", "USAGE", fetch.key()}},
               [this, fetch](const Outcome& outcome) { on_measured(fetch, outcome); });
}

void Copies::on_measured(const CollectionFetch& fetch, const Outcome& outcome) {
  if (outcome.kind != Outcome::kAnswered) return give_up_collection(fetch, outcome);
  if (!may_keep(collection_fetches_, *fetch.fetch)) return end_collection(fetch, 0);
  const int64_t members = outcome.replies[0].integer;
  if (members == 0) {
    remember_absence(*fetch.fetch);
    return end_collection(fetch, 0);
  }
  if (members > kMaxMembers || outcome.replies[2].integer > kMaxUpstreamBytes) {
    return end_collection(fetch, kUnfitPauseUs);
  }
  CollectionFetch next = fetch;
  next.deadline = deadline_from(outcome.replies[1], fetch.fetch->began_ms);
  send_long(fetch.fetch, {{fetch.is_hash() ? "HGETALL" : "SMEMBERS", fetch.key()}},
            [this, next](Outcome whole) { on_members(next, std::move(whole)); });
}

void Copies::on_members(const CollectionFetch& fetch, Outcome outcome) {
  if (outcome.kind != Outcome::kAnswered) return give_up_collection(fetch, outcome);
  std::vector<Value>& members = outcome.replies[0].elements;
  if (size_of(members) > kMaxBytes || std::ssize(members) > 2 * kMaxMembers) {
    return end_collection(fetch, kUnfitPauseUs);
  }
  if (members.empty()) return end_collection(fetch, 0);
  if (!fetch.is_hash() || !shared_.has_field_ttls) return store_collection(fetch, members);

  // A hash with TTLs on its fields is not copied, since the upstream sends an invalidation for an
  // expired field only once it notices the expiry.
  Command ask{"HPTTL", fetch.key(), "FIELDS", std::to_string(members.size() / 2)};
  for (size_t i = 0; i < members.size(); i += 2) ask.push_back(members[i].text);
  send_long(fetch.fetch, {std::move(ask)}, [this, fetch, all = std::move(members)](Outcome ttls) {
    if (ttls.kind != Outcome::kAnswered) return give_up_collection(fetch, ttls);
    const auto lasts = [](const Value& ttl) { return ttl.integer == kNoPttl; };
    ttls.kind == Outcome::kAnswered&& std::ranges::all_of(ttls.replies[0].elements, lasts)
        ? store_collection(fetch, all)
        : end_collection(fetch, kUnfitPauseUs);
  });
}

void Copies::store_collection(const CollectionFetch& fetch, const std::vector<Value>& members) {
  const size_t bytes = size_of(members);
  int64_t pause_us = bytes > kBytesWithoutPause ? static_cast<int64_t>(bytes) * kPauseUsPerByte : 0;
  if (may_keep(collection_fetches_, *fetch.fetch) && fetch.deadline > keyspace_.now()) {
    store::Revision revision(keyspace_.heap());
    revision.start_empty(fetch.type);
    const size_t step = fetch.is_hash() ? 2 : 1;
    for (size_t i = 0; i + step <= members.size(); i += step) {
      revision.put(members[i].text, fetch.is_hash() ? members[i + 1].text : std::string_view());
    }
    store::Change change{.cause = store::Cause::kFetched,
                         .key = keyspace_.key(database_, fetch.key()),
                         .deadline = fetch.deadline,
                         .revision = &revision};
    if (revision.size() == 0 || revision.fault() != store::Revision::Fault::kNone ||
        keyspace_.commit({&change, 1})) {
      pause_us = kUnfitPauseUs;
    }
  }
  end_collection(fetch, pause_us);
}

void Copies::give_up_collection(const CollectionFetch& fetch, const Outcome& outcome) {
  const bool is_denied = outcome.error.starts_with("NOPERM") || outcome.error.starts_with("ERR");
  if (is_denied && !std::exchange(shared_.has_warned_of_collections, true)) {
    log::warning("a hash or a set leaves no copy, since {}; check the user's rights",
                 failure_of(outcome, /*writes=*/false).message);
  }
  end_collection(fetch, is_denied || outcome.kind == Outcome::kLost ? kUnfitPauseUs : 0);
}

void Copies::end_collection(const CollectionFetch& fetch, int64_t pause_us) {
  --shared_.collection_fetches;
  end(collection_fetches_, *fetch.fetch);
  if (pause_us != 0) paused_collections_.remember(fetch.key(), now_us() + pause_us);
}

}  // namespace larder::upstream
