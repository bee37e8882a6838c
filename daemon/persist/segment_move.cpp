#include "daemon/persist/segment_move.hpp"

#include "base/log.hpp"
#include "daemon/persist/filler.hpp"

namespace larder::persist {
namespace {

bool copy_keys(const store::Keyspace& from, const store::Keyspace& to, Filler& filler) {
  std::string key;
  std::string value;
  bool fits = true;
  for (int database = 0; database < shm::kDatabases; ++database) {
    // An upstream's copies do not outlast a start, so no key is evicted for their sake.
    if (from.holds_copies(database)) continue;
    const store::Dict& dict = from.dict(database);
    for (uint32_t home = 0; home < dict.bucket_count() && fits; ++home) {
      dict.for_each_in(home, [&](store::Slot slot) {
        const shm::ItemView item = from.view(slot);
        if (!fits || to.is_expired(item)) return;
        fits = !filler.put({.cause = store::Cause::kLoad,
                            .key = to.key(database, item.key(key)),
                            .value = item.value(value),
                            .deadline = item.deadline(),
                            .access = item.access()});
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
