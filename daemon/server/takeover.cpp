#include "daemon/server/takeover.hpp"

#include "base/log.hpp"
#include "base/text.hpp"
#include "daemon/persist/loader.hpp"
#include "daemon/server/service.hpp"
#include "daemon/server/system.hpp"
#include "daemon/server/tmpfs.hpp"

namespace larder::server {
namespace {

constexpr int64_t kStartupSliceUs = 100'000;

Result<std::unique_ptr<commands::Engine>> start_engine(SegmentFile& file,
                                                       const config::Settings& settings,
                                                       const store::Clock& clock) {
  auto keyspace = store::Keyspace::open(file.header(), file);
  if (!keyspace) return keyspace.error();
  auto engine = std::make_unique<commands::Engine>(std::move(*keyspace), clock, random_word());
  engine->configure(settings);
  return engine;
}

Result<Cache> create_cache(const config::Settings& settings, const store::Clock& clock,
                           uint64_t access_clock) {
  auto file = SegmentFile::create(settings.segment);
  if (!file) return file.error();
  (*file)->header().access.clock = access_clock;
  auto engine = start_engine(**file, settings, clock);
  if (!engine) return engine.error();
  return Cache{std::move(*file), std::move(*engine)};
}

Result<std::unique_ptr<commands::Engine>> recover(SegmentFile& file, const ControlFile& control,
                                                  const config::Settings& settings,
                                                  const store::Clock& clock) {
  if (Result<> mapped = file.map(); !mapped) return mapped.error();
  if (!control.is_current(file.header().id)) {
    return Error{"it is not the one that was last used with this dir"};
  }
  return start_engine(file, settings, clock);
}

bool copy_keys(store::Keyspace& from, store::Keyspace& to) {
  std::string key;
  std::string value;
  bool whole = true;
  for (int database = 0; database < shm::kDatabases; ++database) {
    const store::Dict& dict = from.dict(database);
    for (uint32_t home = 0; home < dict.bucket_count() && whole; ++home) {
      dict.for_each_in(home, [&](store::Slot slot) {
        const shm::ItemView item = from.view(slot);
        store::Change change{.cause = store::Cause::kLoad,
                             .key = to.key(database, item.key(key)),
                             .value = item.value(value),
                             .deadline = item.deadline(),
                             .access = item.access()};
        whole = whole && !to.commit({&change, 1});
      });
    }
  }
  return whole && to.statistics().evicted == 0;
}

// A live segment can neither shrink nor outgrow its mapping, so these call for a new one.
bool needs_moving(const Cache& cache, uint64_t maxmemory) {
  const uint64_t size = store::segment_size_for(maxmemory);
  return cache.engine->keyspace().segment_size() > size || cache.file->header().capacity < size;
}

// Nothing if the keys do not all fit, in which case the old segment goes on serving.
std::optional<Cache> move_cache(Cache& old, const config::Settings& settings,
                                const store::Clock& clock) {
  store::Keyspace& from = old.engine->keyspace();
  // Copies do not outlast a start, so no key of its own is evicted for their sake.
  for (int database = 0; database < shm::kDatabases; ++database) {
    if (from.holds_copies(database)) from.clear(database);
  }
  while (from.has_work()) old.engine->step(kStartupSliceUs);
  if (from.used_memory() > from.maxmemory() ||
      room_beside(settings.segment) < store::segment_size_for(from.used_memory())) {
    return std::nullopt;
  }
  Result<Cache> moved = create_cache(settings, clock, old.engine->evictor().tracker().now());
  if (!moved) return std::nullopt;
  // With another hash seed the same keys may need a few more overflow buckets.
  store::Keyspace& to = moved->engine->keyspace();
  to.set_maxmemory(from.maxmemory() + from.maxmemory() / 32);
  to.reorder(from.segment().order);  // the journal names tables
  if (!copy_keys(from, to)) return std::nullopt;
  to.set_maxmemory(from.maxmemory());
  moved->origin = persist::Origin::kWarm;
  return std::move(*moved);
}

bool accept_files(const config::Settings& settings, const store::Clock& clock,
                  const persist::Files& files, bool stale) {
  const std::string age =
      !files.snapshot
          ? "there is no snapshot"
          : fmt::format("the snapshot is {} s old",
                        std::max<int64_t>(clock.unix_ms() - files.snapshot->created_ms, 0) / 1000);
  if (!stale) {
    log::notice(
        "{}{}", age,
        files.journals.empty() ? ", and holds the last write" : ", and the journal has the rest");
  } else if (settings.load_stale_snapshot) {
    log::warning(
        "{}, and the files are stale: later writes are lost, and deleted keys may come back. Set "
        "load-stale-snapshot = false to start empty instead",
        age);
  } else {
    log::warning("{}, and the files are stale: starting empty, as load-stale-snapshot is false",
                 age);
  }
  return !stale || settings.load_stale_snapshot;
}

Result<> load(Cache& cache, const config::Settings& settings, const persist::Files& files) {
  extend_start_timeout();
  const int64_t start_us = cache.engine->clock().monotonic_us();
  const auto loaded = persist::load(settings.dir, files, *cache.engine, extend_start_timeout);
  if (!loaded) return loaded.error();
  store::Keyspace& keyspace = cache.engine->keyspace();
  log::notice("loaded {} keys in {} ms; {} had expired and {} were evicted", keyspace.size(),
              (cache.engine->clock().monotonic_us() - start_us) / 1000, loaded->expired,
              loaded->evicted);
  if (keyspace.used_memory() > keyspace.maxmemory()) {
    log::warning(
        "the keys take {}, which is over maxmemory, and the policy may not evict them; writes will "
        "be refused until keys are deleted or maxmemory is raised",
        human_size(keyspace.used_memory()));
  }
  cache.origin = persist::Origin::kDisk;
  cache.expired_on_load = loaded->expired;
  cache.evicted_at_start = loaded->evicted != 0;
  return {};
}

Result<Cache> install(Cache cache, ControlFile& control) {
  control.announce_next(cache.file->header().id);
  if (Result<> installed = cache.file->install(); !installed) return installed.error();
  return cache;
}

}  // namespace

Result<Cache> take_over(const config::Settings& settings, ControlFile& control,
                        const store::Clock& clock, const persist::Files& files,
                        bool files_are_stale) {
  auto old = SegmentFile::open(settings.segment);
  if (!old) return old.error();
  if (*old) {
    extend_start_timeout();
    auto engine = recover(**old, control, settings, clock);
    if (engine) {
      Cache warm{std::move(*old), std::move(*engine), persist::Origin::kWarm};
      log::notice("took over the segment, with {} keys", warm.engine->keyspace().size());
      if (!needs_moving(warm, *settings.maxmemory)) return warm;
      std::optional<Cache> moved = move_cache(warm, settings, clock);
      warm.evicted_at_start = warm.engine->keyspace().statistics().evicted != 0;
      if (moved) {
        moved->evicted_at_start = warm.evicted_at_start;
        log::notice("moved {} keys to a segment that suits maxmemory",
                    moved->engine->keyspace().size());
        return install(std::move(*moved), control);
      }
      log::warning("kept the segment at its old size: there is no room to move the keys");
      return warm;
    }
    log::warning("replacing the segment {}: {}", quote(settings.segment), engine.error().message);
    (*old)->retire();
    (*old)->remove();
    old->reset();
  } else if (control.has_segment()) {
    log::warning("replacing the segment {}: it was unlinked, or lost in a reboot",
                 quote(settings.segment));
  }
  Result<Cache> fresh =
      create_cache(settings, clock, files.snapshot ? files.snapshot->access_clock : 0);
  if (!fresh) return fresh;
  if (!files.empty() && accept_files(settings, clock, files, files_are_stale)) {
    if (Result<> loaded = load(*fresh, settings, files); !loaded) return loaded.error();
  }
  return install(std::move(*fresh), control);
}

}  // namespace larder::server
