// From one daemon to the next.
#include "tests/persistence/simulation/run.hpp"

namespace larder::simulation {

void Run::stop_cleanly() {
  note("a clean stop");
  daemon_->serves = false;
  Result<> closed;
  scheduler_.run_on_loop([&] {
    daemon_->persistence->stop_slowing();
    daemon_->persistence->drain();
    closed = daemon_->persistence->close();
  });
  require(daemon_->held.empty(), "a reply is still held after the stop");
  if (!closed) {
    note("a stop cannot save");
    require(daemon_->has_met_a_fault || disk_size_ != INT64_MAX, "{}", closed.error().message);
    if (!syncs_always() || !daemon_->due.empty()) must_not_be_stale_ = false;
    model_.allow_gap();
  } else if (daemon_->persistence->can_save()) {
    model_.promise_state(model_.now(), Promise::kAlways);
    model_.close_gap();
    must_not_be_stale_ = true;
    may_refuse_to_start_ = may_lack_coverage_ = false;
  }
  daemon_.reset();
}

void Run::on_killed() {
  note(daemon_ && daemon_->serves ? "a kill while it serves" : "a kill while it starts or stops");
  // It may have met a fault that it has recorded and has yet to report.
  if (daemon_ && !daemon_->due.empty() && (daemon_->has_met_a_fault || disk_size_ != INT64_MAX)) {
    must_not_be_stale_ = false;
  }
  transaction_.clear();
  daemon_.reset();
}

void Run::restart() {
  const uint64_t choice = random_.below(10);
  if (choice < 4) {
    note("a power cut");
    disk_.cut_power();
  }
  // The faults depend on whether a restore is waiting, and the power cut may have brought one back.
  if (kills_ != 0 || failures_ != 0 || random_.one_in(2)) add_fault();
  if (choice < 5) {
    tmpfs_.lose_segment();
    must_be_warm_ = false;
    tmpfs_.pinned_for = choice == 4 ? random_.pick({0, 3, 100}) : 0;
  }
  tmpfs_.left_while_pinned = (12 + random_.below(16)) * shm::kPageSize;
  if (random_.one_in(15)) meddle();
  if (random_.one_in(20)) stage_restore();
  if (random_.one_in(3)) change_settings(/*at_start=*/true);
  if (random_.one_in(4)) tmpfs_.grow_segment();
  tmpfs_.has_room_to_move = !random_.one_in(5);
  // With no write in between, nothing but the start itself can have told it to save.
  if (try_start() && random_.one_in(5)) stop_cleanly();
}

bool Run::try_start() {
  clock_.now_us += 1000;
  expect_restore();
  if (settings_.persistence == config::Persistence::kNone) {
    must_not_be_stale_ = false;
    model_.forget_files();
  }
  const uint64_t waits = tmpfs_.waits;
  is_quiet_ = true;
  const bool had_files = !persist::list_saved_files(disk_, kDir)->empty();
  is_quiet_ = false;
  Result<> started;
  scheduler_.run_on_loop([&] {
    Result<persist::Cache> cache = persist::take_over(environment_, settings_);
    if (!cache) return void(started = cache.error());
    daemon_ = std::make_unique<Daemon>(std::move(*cache));
    model_.check_warm(read_state(daemon_->keyspace().segment()), load_now(/*is_stale=*/false));
    if (daemon_->cache.match != persist::Match::kSame) model_.allow_gap();
    // Files are believed to be whole only while they are known to be.
    if (!keeps_journal()) must_not_be_stale_ = false;
    // The last daemon may have been killed between its first write and its first file.
    if (!had_files && model_.state() != empty_state()) must_not_be_stale_ = false;
    daemon_->has_met_a_fault = failures_ != 0 || disk_.capacity != disk_size_;
    daemon_->keyspace().add_listener(*this);
    daemon_->persistence.emplace(environment_, scheduler_.start_threads(), daemon_->cache,
                                 settings_, [this] { release_replies(); });
    daemon_->save_began = model_.now();
    started = daemon_->persistence->start();
  });
  const bool was_pinned = std::exchange(tmpfs_.pinned_for, 0) != 0;
  if (tmpfs_.waits != waits) note("a load waits for room on the tmpfs");
  if (started) {
    on_started();
    return true;
  }

  note("a start is refused");
  daemon_.reset();
  if (failures_ != 0 || was_pinned) return false;
  require(may_refuse_to_start_ || disk_.room() == 0, "{}", started.error().message);
  if (started.error().message.find("move the snapshot") == std::string::npos) return false;
  // The operator does as the error says.
  for (const auto& [path, content] : disk_.contents()) {
    if (path.find(".kept-") == std::string::npos && path != disk::restore_path(kDir)) {
      kept_files_.erase(header_of(content));
      disk_.erase(path);
    }
  }
  return false;
}

void Run::on_install(const shm::Header& segment, bool replaces_one) {
  const State found = read_state(segment);
  if (replaces_one) {
    note("a move to a smaller segment");
    model_.check_warm(found, load_now(/*is_stale=*/false));
  } else {
    require(!must_be_warm_, "a segment that was intact has been replaced");
    check_load(found);
  }
  if (found != model_.state()) {
    model_.allow_gap();
    model_.record(found, settings_.maxmemory.value());
  }
  must_be_warm_ = true;
}

void Run::note_collections(const persist::Files& files) {
  using disk::Record;
  std::set<std::string_view> events;
  for (const persist::SavedFile& file : files.sequence) {
    if (file.header.version == disk::kVersion) continue;
    const Result<> read = file.read(disk_, [&](std::span<const Record> frame) {
      for (const Record& record : frame) {
        if (record.kind == Record::kEdits) {
          events.insert(file.is_snapshot() ? "a load of a collection in parts" : "a load of edits");
        } else if (record.kind == Record::kRemove && file.is_snapshot()) {
          events.insert("a load of a collection that was taken back");
        }
      }
      return Result<>();
    });
    require(static_cast<bool>(read), "a file that was loaded cannot be read");
  }
  for (const std::string_view event : events) note(event);
}

void Run::check_load(const State& found) {
  is_quiet_ = true;
  const Result<persist::Files> files = persist::Files::inspect(disk_, kDir);
  const bool loads = settings_.persistence != config::Persistence::kNone && !files->empty();
  const bool is_stale = loads && persist::Coverage::read(disk_, settings_, *files)->level ==
                                     persist::Coverage::kBehind;
  if (loads) note_collections(*files);
  is_quiet_ = false;

  require(!is_stale || !must_not_be_stale_ || failures_ != 0, "the files count as stale");
  if (loads && (!is_stale || settings_.load_stale_snapshot)) {
    own_snapshot_ms_ = files->snapshot_ms();
    note(is_stale ? "a load of stale files" : "a load");
    model_.check_cold(found, load_now(is_stale || may_lack_coverage_));
    for (const persist::SavedFile& file : files->sequence) {
      kept_files_.erase(header_of(disk_.contents().at(file.path)));
    }
    return;
  }
  require(found == empty_state(), "it has loaded what it should not have");
  if (loads) {
    note("stale files are passed over");
    for (const persist::SavedFile& file : files->sequence) {
      // A power cut may still take any other.
      if (disk_.has_durable_name(file.path)) {
        kept_files_.insert(header_of(disk_.contents().at(file.path)));
      }
    }
  } else if (settings_.persistence != config::Persistence::kNone) {
    model_.check_cold(found, load_now(/*is_stale=*/true));
  }
  must_not_be_stale_ = false;
  model_.forget_files();
}

void Run::on_started() {
  note(daemon_->cache.origin == persist::Origin::kWarm ? "a warm start" : "a cold start");
  watch_saves();
  if (daemon_->cache.match == persist::Match::kSame && daemon_->persistence->can_save()) {
    model_.promise_state(model_.now(), Promise::kUnlessStale);
    model_.close_gap();
  }
  daemon_->commands.emplace(*daemon_->cache.engine, settings_, *daemon_, *daemon_->persistence);
  for (int clients = 0; clients < 3; ++clients) daemon_->clients.emplace_back(*daemon_->commands);
  daemon_->serves = true;
  check_kept_files();
}

}  // namespace larder::simulation
