// The daemon while it serves.
#include "tests/persistence/simulation/run.hpp"

namespace larder::simulation {
namespace {

using config::Persistence;
using persist::Journal;

constexpr int kSteps = 400;
constexpr int64_t kTickUs = 100'000;
constexpr uint64_t kKiB = 1 << 10;
// Two snapshots of the largest cache, the least journal, and a long write from each client.
constexpr uint64_t kAmpleDisk = 1100 * kKiB;

Run* current_run = nullptr;

}  // namespace

Run::Run(uint64_t seed, bool verbose, Counts& counts)
    : verbose_(verbose),
      counts_(counts),
      random_(seed),
      environment_{disk_, tmpfs_, clock_, [] { return Result<>(); }, [](std::string_view) {}} {
  current_run = this;
  environment_.limits = {.frame = 16 * kKiB,
                         .compaction = 64 * kKiB,
                         .sync = 32 * kKiB,
                         .reserve = 8 * kKiB,
                         .congested_backlog = 48 * kKiB,
                         .overloaded_backlog = 128 * kKiB,
                         .failed_backlog = 1024 * kKiB,
                         .allowance = 8 * kKiB,
                         .replay_index = random_.pick<uint64_t>({2 * kKiB, UINT64_MAX})};
  settings_.dir = kDir;
  settings_.segment = kSegment;
  settings_.persistence =
      random_.pick({Persistence::kSnapshot, Persistence::kJournal, Persistence::kJournal});
  settings_.appendfsync =
      random_.pick({config::AppendFsync::kAlways, config::AppendFsync::kEverySecond});
  settings_.load_stale_snapshot = random_.one_in(2);
  settings_.save_interval = std::chrono::milliseconds(random_.pick({0, 300, 5000}));
  settings_.maxmemory = 320 * kKiB;
  settings_.maxmemory_policy =
      random_.pick({config::Policy::kNoEviction, config::Policy::kAllKeysLru,
                    config::Policy::kAllKeysLru, config::Policy::kAllKeysS3Fifo});
  disk_.capacity = disk_size_ =
      random_.pick<uint64_t>({INT64_MAX, INT64_MAX, kAmpleDisk, 240 * kKiB});

  disk_.before_operation = [this](std::string_view operation, const std::string& path) {
    return before_operation(operation, path);
  };
  disk_.on_close = [this] {
    closed_a_file_on_the_loop_ |=
        !is_quiet_ && daemon_ && daemon_->serves && scheduler_.current() == Scheduler::Name::kLoop;
  };
  tmpfs_.crash_point = [this] { crash_point(); };
  tmpfs_.on_install = [this](const shm::Header& segment, bool replaces_one) {
    on_install(segment, replaces_one);
  };
}

Run::~Run() {
  current_run = nullptr;
  daemon_.reset();
  forget_collections();
}

void Run::note(std::string_view event) {
  ++counts_[event];
  if (verbose_) fmt::print(stderr, "--- {} us, state {}: {}\n", clock_.now_us, model_.now(), event);
}

Model::Load Run::load_now(bool is_stale) const {
  return {clock_.unix_ms(), settings_.maxmemory.value(),
          settings_.maxmemory_policy != config::Policy::kNoEviction, is_stale};
}

void Run::play() {
  for (int steps = 0; steps < kSteps; ++steps) {
    try {
      daemon_ ? step() : restart();
    } catch (const Killed&) {
      on_killed();
    }
    require(!closed_a_file_on_the_loop_, "the loop has closed a file");
  }
  check_that_it_heals();
}

void Run::step() {
  const uint64_t choice = random_.below(1000);
  if (daemon_->persistence->has_restore() || choice < 8) {
    stop_cleanly();
  } else if (choice < 16) {
    throw Killed();
  } else if (choice < 40) {
    add_fault();
  } else if (choice < 50) {
    scheduler_.run_on_loop([&] { change_settings(/*at_start=*/false); });
  } else if (choice < 54) {
    meddle();
  } else if (choice < 60) {
    take_backup();
  } else if (choice < 62) {
    stage_restore();
  } else if (choice < 75 && daemon_->persistence->can_save()) {
    scheduler_.run_on_loop([&] { daemon_->persistence->save({}); });
    watch_saves();
  } else if (choice < 120) {
    pass_time(random_.pick({10'000, 300'000, 1'300'000}));
  } else if (choice < 400) {
    for (uint64_t tasks = random_.below(12); tasks != 0 && scheduler_.run_any(); --tasks) {
      watch_saves();
    }
  } else {
    write();
  }
}

// ---- Clients ----

void Run::write() {
  if (!clients_write_) return;
  scheduler_.run_on_loop([&] {
    auto client = daemon_->clients.begin();
    std::advance(client, random_.below(daemon_->clients.size()));
    if (client->is_throttled()) return note("a client is slowed");
    if (!client->write) client->write.emplace(random_, collections_);
    run_request(*client);
  });
  if (!random_.one_in(4)) turn_loop();
}

void Run::run_request(Daemon::Client& client) {
  clock_.now_us += 200;
  daemon_->cache.engine->begin_batch();
  const Model::Time before = model_.now();
  transaction_ = client.write->changes(daemon_->keyspace());
  const Write::Outcome outcome = client.write->run(*daemon_->commands, client);
  transaction_.clear();
  if (outcome == Write::Outcome::kUnfinished) return;
  client.write.reset();
  if (outcome == Write::Outcome::kRefused) return note("a write is refused");
  if (model_.now() == before) return;
  if (syncs_always()) {
    daemon_->held.push_back({daemon_->persistence->ticket(), before, model_.now()});
    return release_replies();
  }
  // Without a journal, the daemon must know from this reply on that its files are stale.
  if (!keeps_journal()) model_.promise_changes(before, model_.now(), Promise::kUnlessStale);
  if (!keeps_journal() || daemon_->has_met_a_fault) must_not_be_stale_ = false;
}

// It hears each change before persistence does, so a kill here leaves a change that
// only the segment has.
void Run::on_commit(std::span<const store::Change> batch) {
  const store::Cause cause = batch.front().cause;
  if (transaction_.empty() || cause == store::Cause::kExpired || cause == store::Cause::kEvicted) {
    record(batch);
  } else {
    note("a transaction is committed");
    record(transaction_);
    model_.check_live(read_state(daemon_->keyspace().segment()), daemon_->keyspace().now());
  }
  const bool is_first_since_save =
      daemon_->keyspace().statistics().changes == daemon_->persistence->saves().changes_at_save + 1;
  if (random_.one_in(is_first_since_save && clients_write_ ? 10 : kills_)) {
    note("a kill between a write and its record");
    throw Killed();
  }
}

// Once its batch is written down, a transaction must be whole for a successor that has the segment.
void Run::on_store_in_segment() {
  if (transaction_.empty() || daemon_->keyspace().segment().pending_batch == 0) return;
  if (!random_.one_in(150)) return;
  note("a kill in the middle of a transaction");
  record(transaction_);
  throw Killed();
}

void Run::record(std::span<const store::Change> batch) {
  model_.record(daemon_->keyspace(), batch);
  if (!keeps_journal()) must_not_be_stale_ = false;
  if (keeps_journal() && !syncs_always()) daemon_->due.push_back({clock_.now_us, model_.now()});
  if (keeps_journal() && daemon_->persistence->journal().state() != Journal::State::kComplete) {
    model_.allow_gap();
  }
}

void Run::release_replies() {
  using Fate = commands::Durability::Fate;
  std::erase_if(daemon_->held, [&](const Daemon::Held& held) {
    const Fate fate = daemon_->persistence->fate(held.ticket);
    if (fate == Fate::kLost) note("a write is in doubt");
    if (fate != Fate::kDurable) return fate == Fate::kLost;
    ++counts_["a write is acknowledged as durable"];
    model_.promise_changes(held.after, held.last, Promise::kAlways);
    // Files may have been removed between the sync and the reply.
    if (held.after < last_meddling_) {
      model_.forget_files();
    } else if (daemon_->due.empty()) {
      must_not_be_stale_ = true;
      may_refuse_to_start_ = false;
    }
    return true;
  });
}

// ---- The loop ----

void Run::turn_loop() {
  scheduler_.run_on_loop([&] {
    if (clock_.now_us >= daemon_->next_tick_us) {
      daemon_->next_tick_us = clock_.now_us + kTickUs;
      daemon_->cache.engine->begin_batch();
      daemon_->persistence->tick(clock_.now_us);
      watch_saves();
      daemon_->cache.engine->cycle().begin_slow();
    }
    daemon_->persistence->flush(clock_.now_us);
    watch_saves();
    while (daemon_->cache.engine->has_background_work()) daemon_->cache.engine->step(100);
  });
}

void Run::watch_saves() {
  const persist::Persistence& persistence = *daemon_->persistence;
  if (persistence.saves().saves != daemon_->saves_seen) {
    daemon_->saves_seen = persistence.saves().saves;
    note("a snapshot is saved");
    own_snapshot_ms_ = persistence.last_save_ms();
    // Another may have begun at once, so what follows knows only that it began no earlier.
    const Model::Time began = daemon_->save_began.value_or(0);
    if (began >= last_meddling_) {
      model_.promise_state(began, Promise::kAlways);
      may_refuse_to_start_ = false;
    }
    daemon_->save_began.reset();
  }
  if (!persistence.saving()) daemon_->save_began.reset();
  if (persistence.saving() && !daemon_->save_began) daemon_->save_began = model_.now();
  if (!persistence.journal().error().empty()) {
    require(daemon_->has_met_a_fault || disk_size_ < kAmpleDisk, "on a sound disk, {}",
            persistence.journal().error());
    model_.allow_gap();
    if (!syncs_always() || !daemon_->due.empty()) must_not_be_stale_ = false;
  }
}

// Unless it is stalled, the disk keeps up with the clock.
void Run::pass_time(int64_t microseconds) {
  constexpr int64_t kAboutASecondUs = 1'000'000 + 2 * kTickUs;
  for (const int64_t end_us = clock_.now_us + microseconds; clock_.now_us < end_us;) {
    clock_.now_us += std::min(kTickUs, end_us - clock_.now_us);
    turn_loop();
    while (scheduler_.run_any()) watch_saves();
    if (!scheduler_.is_idle()) continue;
    if (failures_ == 0 && daemon_->persistence->journal().error().empty()) check_bounds();
    for (auto& due = daemon_->due;
         !due.empty() && due.front().since_us + kAboutASecondUs < clock_.now_us; due.pop_front()) {
      model_.promise_changes(due.front().time - 1, due.front().time, Promise::kUnlessStale);
    }
  }
}

void Run::check_bounds() const {
  if (!keeps_journal() || !daemon_->persistence->saves().error.empty()) return;
  uint64_t bytes = 0;
  for (const auto& [path, content] : disk_.contents()) {
    if (path.size() == disk::journal_path(kDir, 1).size()) bytes += content.size();
  }
  require(bytes <= 4 * 480 * kKiB, "the journals take {} bytes", bytes);
}

void Run::check_that_it_heals() {
  end_faults();
  clients_write_ = false;
  note("the faults end");
  if (daemon_ && disk_.contents().contains(disk::restore_path(kDir))) stop_cleanly();
  // The first start may name a file that the operator has to move away.
  require(daemon_ || try_start() || try_start(), "it does not start");
  if (!daemon_->persistence->can_save()) return;
  const auto is_healed = [&] {
    if (!keeps_journal()) scheduler_.run_on_loop([&] { daemon_->persistence->save({}); });
    watch_saves();
    pass_time(1'500'000);
    return keeps_journal() ? daemon_->persistence->journal().state() == Journal::State::kComplete
                           : daemon_->persistence->saves().error.empty();
  };
  for (int tries = 1; !is_healed(); ++tries) {
    // After a long stall, the next attempt waits for half a minute.
    constexpr int kPatience = 25;
    require(tries < (disk_size_ < kAmpleDisk ? 2 : 1) * kPatience, "it does not heal: {}",
            daemon_->persistence->saves().error);
    if (disk_size_ >= kAmpleDisk || tries != 3) continue;
    note("a flush makes the cache fit its disk");
    Daemon::Client client(*daemon_->commands);
    client.write = Write::flush_all();
    scheduler_.run_on_loop([&] { run_request(client); });
  }

  pass_time(1'500'000);
  if (keeps_journal() && daemon_->persistence->journal().error().empty()) {
    must_not_be_stale_ = true;
    may_refuse_to_start_ = may_lack_coverage_ = false;
  }
  on_killed();
  disk_.cut_power();
  tmpfs_.lose_segment();
  must_be_warm_ = false;
  require(try_start(), "the last start has failed");
}

}  // namespace larder::simulation

void larder::store::crash_point() {
  if (simulation::current_run != nullptr) simulation::current_run->on_store_in_segment();
}
