#include "daemon/persist/takeover.hpp"

#include "base/log.hpp"
#include "base/text.hpp"
#include "daemon/persist/coverage.hpp"
#include "daemon/persist/loader.hpp"
#include "daemon/persist/own_files.hpp"
#include "daemon/persist/restore.hpp"
#include "daemon/persist/segment_move.hpp"

namespace larder::persist {
namespace {

void warn_of_excess(const store::Keyspace& keyspace) {
  for (const int partition : keyspace.partitions().all()) {
    if (keyspace.excess_in(partition) == 0) continue;
    const bool is_shared = partition == store::kSharedPartition;
    std::string whose;
    std::string_view limit = "maxmemory";
    if (!is_shared) {
      whose = fmt::format(" of database {}", partition);
      limit = "its maxmemory";
    } else if (keyspace.partitions().is_divided()) {
      whose = " of the databases without a [[database]] table";
      limit = "their share of maxmemory";
    }
    log::warning(
        "the keys{0} take {1}, which is over {2}, and the policy may not evict them; writes will "
        "be refused until keys are deleted or {2} is raised",
        whose, human_size(keyspace.used_in_partition(partition)), limit);
  }
}

class Takeover {
 public:
  Takeover(const Environment& environment, const config::Settings& settings)
      : environment_(environment), settings_(settings) {}

  Result<Cache> run() {
    if (Result<> inspected = saves() ? inspect() : Result<>(); !inspected) return inspected.error();
    auto last = environment_.segments.open_last(files_);
    if (!last) return last.error();
    std::optional<Cache> warm = *last ? recover(std::move(*last)) : std::nullopt;
    Result<Cache> cache = warm ? go_on_from(std::move(*warm)) : start_afresh();
    if (!cache || !saves()) return cache;

    // Files that are not this cache's are set aside last, so a start that fails
    // has not renamed them.
    OwnFiles& own_files = OwnFiles::in(cache->segment->header());
    if (!own_files.are(files_)) {
      if (Result<> kept = set_aside_all(cache->origin); !kept) return kept.error();
    }
    own_files.set(files_);
    if (files_.empty()) {
      const store::Keyspace& keyspace = cache->engine->keyspace();
      const bool is_new = keyspace.size() == 0 && keyspace.segment().order == shm::kInitialOrder;
      cache->match = is_new ? Match::kSame : Match::kStale;
    }
    cache->files = std::move(files_);
    return cache;
  }

 private:
  bool saves() const { return settings_.persistence != config::Persistence::kNone; }

  // The files are checked even if the segment has all the keys, so that a file which cannot be read
  // is reported instead of being overwritten.
  Result<> inspect() {
    if (Result<> restored = restore_if_asked(environment_, settings_); !restored) {
      return restored;
    }
    environment_.on_activity("checking the files");
    Result<Files> files = Files::inspect(environment_.file_system, settings_.dir);
    if (!files) return files.error();
    files_ = std::move(*files);
    const auto coverage = Coverage::read(environment_.file_system, settings_, files_);
    if (!coverage) return coverage.error();
    coverage_ = *coverage;
    // Journals older than the snapshot are known to be its leftovers only if a daemon was killed
    // while committing it. Otherwise they may be another snapshot's, and will be set aside.
    if (!coverage_.was_committing) files_.superseded.clear();
    if (files_.lacks_journal()) {
      log::warning("{} is missing, so the snapshot lacks any later writes",
                   quote(disk::journal_path(settings_.dir, files_.next_journal())));
    }
    return {};
  }

  std::optional<Cache> recover(std::unique_ptr<Segment> segment) {
    environment_.on_activity("taking over the segment");
    Cache cache{.segment = std::move(segment), .origin = Origin::kWarm};
    if (Result<> started = cache.start_engine(settings_, environment_.clock); !started) {
      log::warning("replacing the segment {}: {}", quote(settings_.segment),
                   started.error().message);
      cache.segment->discard();
      return std::nullopt;
    }
    log::notice("took over the segment, with {} keys", cache.engine->keyspace().size());
    return cache;
  }

  Result<Cache> go_on_from(Cache warm) {
    OwnFiles& own_files = OwnFiles::in(warm.segment->header());
    if (coverage_.files_were_replaced) own_files.set_none();
    if (own_files.are(files_)) {
      // After a kill, the segment may hold a write that is in no file.
      if (coverage_.level == Coverage::kWhole && coverage_.stopped_cleanly) {
        warm.match = own_files.may_be_whole() ? Match::kSame : Match::kClose;
      } else if (coverage_.level == Coverage::kJournalled) {
        warm.match = Match::kClose;
      }
    }
    if (!needs_moving(warm, settings_)) return warm;
    std::optional<Cache> moved = move_to_new_segment(environment_, settings_, warm);
    if (!moved) {
      log::warning("kept the segment at its old size: there is no room to move the keys");
      return warm;
    }
    moved->match = warm.match;
    if (saves() && own_files.are(files_)) OwnFiles::in(moved->segment->header()).set(files_);
    Result<Cache> installed = install(std::move(*moved));
    if (installed) warm.segment->discard();
    return installed;
  }

  Result<Cache> start_afresh() {
    const SavedFile* snapshot = files_.snapshot();
    Result<Cache> cache =
        create_cache(environment_, settings_,
                     coverage_.hash_seed != 0 ? std::optional(coverage_.hash_seed) : std::nullopt,
                     snapshot != nullptr ? snapshot->header.access_clock : 0);
    if (!cache) return cache;
    if (!files_.empty() && accepts_files()) {
      if (Result<> loaded = load_into(*cache); !loaded) return loaded.error();
    }
    return install(std::move(*cache));
  }

  bool accepts_files() const {
    const SavedFile* snapshot = files_.snapshot();
    const std::string age =
        snapshot == nullptr
            ? "there is no snapshot"
            : fmt::format(
                  "the snapshot is {} s old",
                  std::max<int64_t>(environment_.clock.unix_ms() - snapshot->header.created_ms, 0) /
                      1000);
    const bool stale = coverage_.level == Coverage::kBehind;
    if (!stale) {
      log::notice("{}, and {}", age,
                  files_.journals().empty() ? "holds the last write" : "the journal has the rest");
    } else if (settings_.load_stale_snapshot) {
      log::warning(
          "{}, and the files are stale: later writes are lost, and deleted keys may come back. Set "
          "load-stale-snapshot = false to start empty instead",
          age);
    } else {
      log::warning("{}, and the files are stale: starting empty, as load-stale-snapshot is false",
                   age);
    }
    return !stale || settings_.load_stale_snapshot;
  }

  Result<> load_into(Cache& cache) const {
    const int64_t start_us = environment_.clock.monotonic_us();
    const Result<Loaded> loaded = load(environment_, settings_.dir, files_, *cache.engine);
    if (!loaded) return loaded.error();
    const store::Keyspace& keyspace = cache.engine->keyspace();
    log::notice("loaded {} keys in {} ms; {} had expired and {} were evicted", keyspace.size(),
                (environment_.clock.monotonic_us() - start_us) / 1000, loaded->expired,
                loaded->evicted);
    warn_of_excess(keyspace);
    cache.origin = Origin::kDisk;
    cache.match = coverage_.level == Coverage::kBehind ? Match::kStale : Match::kSame;
    cache.expired_at_start = loaded->expired;
    cache.evicted_at_start = loaded->evicted;
    OwnFiles::in(cache.segment->header()).set(files_);
    return {};
  }

  static Result<Cache> install(Cache cache) {
    // The evicted keys are still in the files. Without a new snapshot, they would come back.
    if (cache.evicted_at_start != 0 && cache.match == Match::kSame) cache.match = Match::kClose;
    if (Result<> installed = cache.segment->install(); !installed) return installed.error();
    return cache;
  }

  Result<> set_aside_all(Origin origin) {
    files_ = {};
    return set_aside_saved_files(environment_, settings_.dir,
                                 origin == Origin::kWarm
                                     ? "the segment has keys that did not come from it (to replace "
                                       "those, use larder-cli restore)"
                                     : "it was not loaded");
  }

  const Environment& environment_;
  const config::Settings& settings_;
  Files files_;
  Coverage::Verdict coverage_;
};

}  // namespace

Result<> Cache::start_engine(const config::Settings& settings, const store::Clock& clock) {
  auto keyspace = store::Keyspace::open(segment->header(), *segment);
  if (!keyspace) return keyspace.error();
  engine = std::make_unique<commands::Engine>(std::move(*keyspace), clock,
                                              segment->header().id + clock.monotonic_us());
  engine->configure(settings);
  return {};
}

Result<Cache> create_cache(const Environment& environment, const config::Settings& settings,
                           std::optional<uint64_t> hash_seed, uint64_t access_clock) {
  auto segment = environment.segments.create(hash_seed);
  if (!segment) return segment.error();
  Cache cache{std::move(*segment)};
  cache.segment->header().access.clock = access_clock;
  OwnFiles::in(cache.segment->header()).set_none();
  if (Result<> started = cache.start_engine(settings, environment.clock); !started) {
    return started.error();
  }
  return cache;
}

Result<Cache> take_over(const Environment& environment, const config::Settings& settings) {
  return Takeover(environment, settings).run();
}

}  // namespace larder::persist
