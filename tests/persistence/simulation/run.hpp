// One seed's run: clients write near maxmemory, while daemons are killed, stopped and started on a
// disk that fills, stalls, fails, loses power and is meddled with.
#pragma once

#include <map>
#include <set>

#include "tests/persistence/simulation/daemon.hpp"
#include "tests/persistence/simulation/disk.hpp"
#include "tests/persistence/simulation/host.hpp"

namespace larder::simulation {

// How often each thing has happened, to show that the runs reach it.
using Counts = std::map<std::string_view, uint64_t>;

class Run final : private store::Listener {
 public:
  Run(uint64_t seed, bool verbose, Counts& counts);
  ~Run() override;

  // Throws a Violation if a promise is broken.
  void play();
  // Before and after each store that a successor could see.
  void on_store_in_segment();

 private:
  using Promise = Model::Promise;

  bool keeps_journal() const { return settings_.persistence == config::Persistence::kJournal; }
  bool syncs_always() const {
    return keeps_journal() && settings_.appendfsync == config::AppendFsync::kAlways;
  }
  static std::string header_of(std::string_view file) {
    return std::string(file.substr(0, sizeof(disk::FileHeader)));
  }
  void note(std::string_view event);
  Model::Load load_now(bool is_stale) const;

  // run.cpp: the daemon while it serves.
  void step();
  void write();
  void run_request(Daemon::Client& client);
  void on_commit(std::span<const store::Change> batch) override;
  void record(std::span<const store::Change> batch);
  void release_replies();
  void turn_loop();
  void watch_saves();
  void pass_time(int64_t microseconds);
  void check_bounds() const;
  void check_that_it_heals();

  // lifetimes.cpp: from one daemon to the next.
  void restart();
  void stop_cleanly();
  void on_killed();
  bool try_start();
  void on_install(const shm::Header& segment, bool replaces_one);
  void note_collections(const persist::Files& files);
  void check_load(const State& found);
  void on_started();

  // faults.cpp: the disk, and the operator.
  bool before_operation(std::string_view operation, const std::string& path);
  void crash_point();
  void add_fault();
  void end_faults();
  void change_settings(bool at_start);
  void meddle();
  void take_backup();
  void stage_restore();
  void expect_restore();
  void check_kept_files() const;

  const bool verbose_;
  Counts& counts_;
  Random random_;
  const uint64_t collections_ = random_.pick<uint64_t>({0, 25, 80});  // see Write
  Clock clock_;
  Disk disk_{random_};
  Tmpfs tmpfs_{random_};
  Scheduler scheduler_{random_};
  config::Settings settings_;
  persist::Environment environment_;
  Model model_;
  std::unique_ptr<Daemon> daemon_;
  std::vector<store::Change> transaction_;  // the changes of the one under way

  // Faults. Each of the first three is "one in so many", and 0 is never.
  uint64_t kills_ = 0;
  uint64_t failures_ = 0;
  uint64_t stalls_ = 0;
  bool is_quiet_ = false;  // the run itself is using the disk
  bool clients_write_ = true;
  bool is_stalled_ = false;
  bool closed_a_file_on_the_loop_ = false;
  uint64_t disk_size_ = INT64_MAX;

  // What the daemon owes, beyond the model's floors.
  bool must_not_be_stale_ = false;
  bool must_be_warm_ = false;
  bool may_refuse_to_start_ = false;
  bool may_lack_coverage_ = false;    // the disk has refused to record that the files are stale
  Model::Time last_meddling_ = 0;     // only a snapshot that begins later makes up for it
  std::set<std::string> kept_files_;  // the headers of those that must stay in `dir`
  std::string backup_;
  int64_t backup_ms_ = 0;
  int64_t own_snapshot_ms_ = 0;  // the daemon may overwrite a copy of that one
};

}  // namespace larder::simulation
