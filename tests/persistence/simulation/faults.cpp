// What the disk and the operator do.
#include "tests/persistence/simulation/run.hpp"

namespace larder::simulation {

// ---- The disk ----

bool Run::before_operation(std::string_view operation, const std::string& path) {
  if (is_quiet_) return false;
  const bool serves = daemon_ && daemon_->serves;
  require(!serves || scheduler_.current() != Scheduler::Name::kLoop, "the loop waits to {} {}",
          operation, path);
  if (verbose_ && operation != "status" && operation != "read") {
    fmt::print(stderr, "    {} {}\n", operation, path);
  }
  crash_point();

  // The other threads go on meanwhile.
  if (serves && !is_stalled_ && random_.one_in(stalls_)) {
    note("the disk stalls");
    daemon_->has_met_a_fault = is_stalled_ = true;
    const int64_t pause_us = random_.pick({1000, 50'000, 400'000});
    for (int turns = 0; turns < 40; ++turns) {
      write();
      pass_time(pause_us);
    }
    is_stalled_ = false;
  } else if (serves && random_.one_in(8)) {
    random_.one_in(2) ? write() : void(scheduler_.run_any());
    watch_saves();
  }

  if (!random_.one_in(failures_)) return false;
  note("the disk fails");
  if (daemon_) daemon_->has_met_a_fault = true;
  // A start that cannot make sure of the files gives up on them.
  if (daemon_ && !serves) must_not_be_stale_ = false;
  may_lack_coverage_ |= path == persist::Coverage::path_in(kDir) || path == kDir;
  return true;
}

void Run::crash_point() {
  if (random_.one_in(kills_)) throw Killed();
}

void Run::add_fault() {
  end_faults();
  const uint64_t choice = random_.below(10);
  if (choice < 3) {
    kills_ = random_.pick<uint64_t>({10, 50, 300});
  } else if (choice < 4 && !disk_.contents().contains(disk::restore_path(kDir))) {
    failures_ = random_.pick<uint64_t>({5, 100});
  } else if (choice < 5) {
    stalls_ = 300;
  } else if (choice < 6) {
    note("another program fills the disk");
    disk_.capacity = random_.below(std::min<uint64_t>(disk_size_, 400 << 10));
    if (daemon_) daemon_->has_met_a_fault = true;
  }
}

void Run::end_faults() {
  kills_ = failures_ = stalls_ = 0;
  is_stalled_ = false;
  disk_.capacity = disk_size_;
}

// ---- The operator ----

void Run::change_settings(bool at_start) {
  using config::Persistence;
  if (random_.one_in(2)) {
    settings_.maxmemory = random_.pick<uint64_t>({256, 320, 480}) << 10;
  } else if (!at_start || random_.one_in(2)) {
    settings_.appendfsync =
        random_.pick({config::AppendFsync::kAlways, config::AppendFsync::kEverySecond});
  } else if (!disk_.contents().contains(disk::restore_path(kDir))) {
    settings_.persistence = random_.pick(
        {Persistence::kNone, Persistence::kSnapshot, Persistence::kJournal, Persistence::kJournal});
    settings_.load_stale_snapshot = random_.one_in(2);
  }
  note("a setting changes");
  if (!at_start) daemon_->cache.engine->configure(settings_);
}

void Run::meddle() {
  const auto files = disk_.contents();
  if (files.empty() || files.contains(disk::restore_path(kDir))) return;
  const std::string snapshot = disk::snapshot_path(kDir);
  const auto remove = [&](const std::string& path) {
    if (path.find(".kept-") != std::string::npos) return;
    kept_files_.erase(header_of(files.at(path)));
    disk_.erase(path);
  };
  const uint64_t choice = random_.below(4);
  if (choice == 0) {
    note("dir is emptied");
    for (const auto& [path, content] : files) remove(path);
  } else if (choice < 3) {
    note("a file is removed");
    remove(std::next(files.begin(), static_cast<ptrdiff_t>(random_.below(files.size())))->first);
  } else {
    if (backup_.empty() || (files.contains(snapshot) && files.at(snapshot) == backup_)) return;
    note("a backup is copied over the snapshot");
    if (files.contains(snapshot)) kept_files_.erase(header_of(files.at(snapshot)));
    disk_.put(snapshot, backup_, /*in_place=*/random_.one_in(2));
    model_.allow_mixed_members();
    if (backup_ms_ < own_snapshot_ms_) kept_files_.insert(header_of(backup_));
  }
  if (daemon_) daemon_->has_met_a_fault = true;
  model_.forget_files();
  model_.record(model_.state(), model_.memory());
  last_meddling_ = model_.now();
  must_not_be_stale_ = false;
  may_refuse_to_start_ = true;
}

void Run::check_kept_files() const {
  const auto files = disk_.contents();
  for (const std::string& bytes : kept_files_) {
    require(std::ranges::any_of(files,
                                [&](const auto& file) { return header_of(file.second) == bytes; }),
            "a file that was never loaded has been overwritten");
  }
}

void Run::take_backup() {
  const auto files = disk_.contents();
  if (!files.contains(disk::snapshot_path(kDir))) return;
  backup_ = files.at(disk::snapshot_path(kDir));
  backup_.copy(reinterpret_cast<char*>(&backup_ms_), sizeof backup_ms_,
               offsetof(disk::FileHeader, created_ms));
}

void Run::stage_restore() {
  if (backup_.empty() || failures_ != 0 || settings_.persistence == config::Persistence::kNone ||
      disk_size_ != INT64_MAX) {
    return;
  }
  note("a restore is asked for");
  disk_.put(disk::restore_path(kDir), backup_);
}

// However often the start is killed, it must end up with just these keys.
void Run::expect_restore() {
  if (!disk_.contents().contains(disk::restore_path(kDir))) return;
  is_quiet_ = true;
  State state = empty_state();
  Result<disk::Reader> reader = disk::Reader::open(disk_, disk::restore_path(kDir));
  require(static_cast<bool>(reader), "the backup is damaged");
  state[kOrder].value = reader->header().order;
  uint64_t memory = kTables * 3 * shm::kPageSize;
  const Result<> read = reader->read([&](std::span<const disk::Record> frame) {
    for (const disk::Record& record : frame) {
      Entry& entry = state[index_of(record.table, record.key)];
      entry = entry_after(record, entry);
      memory += store::item_charge(record.key.size() + record.value.size()) + sizeof(shm::Bucket);
      // At most, a member lies in two trees and has a chunk of its own.
      if (record.is_of_collection()) memory += 2 * record.value.size();
    }
    return Result<>();
  });
  is_quiet_ = false;
  require(static_cast<bool>(read), "the backup is damaged");

  model_.record(state, memory);
  model_.promise_state(model_.now(), Promise::kAlways);
  model_.close_gap();
  must_not_be_stale_ = true;
  must_be_warm_ = may_refuse_to_start_ = may_lack_coverage_ = false;
  const auto files = disk_.contents();
  if (files.contains(disk::snapshot_path(kDir)) &&
      disk_.has_durable_name(disk::snapshot_path(kDir))) {
    kept_files_.insert(header_of(files.at(disk::snapshot_path(kDir))));
  }
}

}  // namespace larder::simulation
