#include "daemon/persist/segment_move.hpp"

#include "base/log.hpp"
#include "daemon/persist/collection_filler.hpp"

namespace larder::persist {
namespace {

bool copy_collection(const store::Keyspace& from, const shm::ItemView& head,
                     const store::Change& change, CollectionFiller& filler) {
  bool fits = true;
  filler.start(change, head.type(), store::item_charge(head));
  store::Collection(from.heap(), head).for_each([&](const store::Member& member) {
    return fits = filler.add({member.name.bytes(), member.value.bytes(), member.number});
  });
  return fits && filler.pause();
}

bool copy_keys(const store::Keyspace& from, const store::Keyspace& to, Filler& filler) {
  std::string key;
  std::string value;
  const auto put = [&](const store::Change& change) {
    while (const auto refusal = filler.put(change)) {
      // A database that is over its own limit keeps its keys, and is no reason not
      // to move the rest.
      if (!to.has_own_limit(change.key.database) || !filler.raise_limit(*refusal)) return false;
    }
    return true;
  };
  CollectionFiller collections(filler, put);
  bool fits = true;
  for (int database = 0; database < shm::kDatabases; ++database) {
    // An upstream's copies do not outlast a start, so no key is evicted for their sake.
    if (from.holds_copies(database)) continue;
    const store::Dict& dict = from.dict(database);
    for (uint32_t home = 0; home < dict.bucket_count() && fits; ++home) {
      dict.for_each_in(home, [&](store::Slot slot) {
        const shm::ItemView item = from.view(slot);
        if (!fits || to.is_expired(item)) return;
        store::Change change{.cause = store::Cause::kLoad,
                             .key = to.key(database, item.key(key)),
                             .deadline = item.deadline(),
                             .access = item.access()};
        if (item.type() == shm::Type::kString) {
          change.value = item.value(value);
          fits = put(change);
        } else {
          fits = copy_collection(from, item, change, collections);
        }
      });
    }
  }
  return fits;
}

}  // namespace

bool needs_moving(const Cache& cache, const config::Settings& settings) {
  const uint64_t size = store::segment_size_for(settings.maxmemory.value());
  return cache.engine->keyspace().segment_size() > size || cache.segment->header().capacity < size;
}

std::optional<Cache> move_to_new_segment(const Environment& environment,
                                         const config::Settings& settings, const Cache& old) {
  const store::Keyspace& from = old.engine->keyspace();
  const uint64_t needed = store::segment_size_for(std::min(from.used_memory(), from.maxmemory()));
  if (environment.segments.room_for_another(from.segment_size()) < needed) return std::nullopt;
  environment.on_activity("moving the keys to a segment that suits maxmemory");
  Result<Cache> moved = create_cache(environment, settings, from.segment().hash_seed,
                                     old.engine->evictor().tracker().now());
  if (!moved) return std::nullopt;
  store::Keyspace& to = moved->engine->keyspace();
  to.reorder(from.segment().order);  // the journal names tables
  Filler filler(*moved->engine);
  if (!copy_keys(from, to, filler)) return std::nullopt;
  moved->evicted_at_start = filler.finish();
  moved->origin = Origin::kWarm;
  log::notice("moved {} keys to a segment that suits maxmemory", to.size());
  return std::move(*moved);
}

}  // namespace larder::persist
