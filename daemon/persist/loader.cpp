#include "daemon/persist/loader.hpp"

#include <set>

#include "base/log.hpp"
#include "base/text.hpp"
#include "daemon/persist/collection_filler.hpp"
#include "daemon/persist/member_plan.hpp"
#include "disk/members.hpp"

namespace larder::persist {
namespace {

class Loader {
 public:
  Loader(const Environment& environment, const std::string& dir, commands::Engine& engine)
      : environment_(environment), dir_(dir), engine_(engine), keyspace_(engine.keyspace()) {}

  Result<Loaded> load(const Files& files) {
    if (Result<> planned = make_plans(files); !planned) return with_remedy(planned.error(), dir_);
    // Records name tables. Each key must count toward the database that its table ends up serving.
    keyspace_.reorder(plan_.order());
    for (int table = 0; table < shm::kDatabases; ++table) {
      databases_[table] = keyspace_.database_of(table);
    }
    engine_.begin_batch();
    for (const SavedFile& file : files.sequence) {
      log::notice("loading {}, {}", quote(file.path), human_size(file.whole_size));
      Result<> applied;
      const Result<> outcome = read(file, "loading", [&](std::span<const disk::Record> frame) {
        if (!file.is_snapshot() && !files.began_with_snapshot(file)) note_edits_after_gaps(frame);
        return applied = apply(frame, file.is_snapshot());
      });
      if (!outcome) return applied ? with_remedy(outcome.error(), dir_) : applied.error();
    }
    warn_of_gaps();
    return Loaded{expired_, filler_.finish()};
  }

 private:
  static constexpr int64_t kReportIntervalUs = 1'000'000;
  // An edit can be a few bytes of a journal. With a smaller index, a small cache's journals would
  // be read hundreds of times.
  static constexpr uint64_t kLeastMemberIndex = 32 << 20;
  static constexpr size_t kMostNamedKeys = 100;

  Result<> make_plans(const Files& files) {
    const ReplayPlan::Read read_file = [&](const SavedFile& file,
                                           const disk::Reader::Visit& visit) {
      return read(file, "reading", visit);
    };
    const uint64_t seed = keyspace_.segment().id;
    const uint64_t most = environment_.limits.replay_index;
    const uint64_t memory = keyspace_.maxmemory();
    Result<ReplayPlan> plan = ReplayPlan::make(files, std::min(memory, most), seed, read_file);
    if (!plan) return plan.error();
    plan_ = std::move(*plan);
    Result<MemberPlan> members = MemberPlan::make(
        files, plan_.edits(), std::min(std::max(memory, kLeastMemberIndex), most), seed, read_file);
    if (!members) return members.error();
    member_plan_ = std::move(*members);
    return {};
  }

  void note_edits_after_gaps(std::span<const disk::Record> frame) {
    for (const disk::Record& record : frame) {
      if (record.kind == disk::Record::kEdits && record.word == disk::Record::kFollowsGap &&
          edited_after_gaps_.size() < kMostNamedKeys) {
        edited_after_gaps_.emplace(record.table, record.key);
      }
    }
  }

  void warn_of_gaps() const {
    for (const auto& [table, key] : edited_after_gaps_) {
      log::warning(
          "the collection {} in database {} may lack writes or be absent, since it could not be "
          "recorded whole after a gap in the journal; build it again if it must be exact",
          quote(key), databases_[table]);
    }
    if (edited_after_gaps_.size() == kMostNamedKeys) {
      log::warning("the same may be true of more collections than those {}", kMostNamedKeys);
    }
  }

  Result<> read(const SavedFile& file, std::string_view verb, const disk::Reader::Visit& visit) {
    uint64_t bytes_read = 0;
    const auto report_and_visit = [&](std::span<const disk::Record> frame) {
      const int64_t now_us = environment_.clock.monotonic_us();
      engine_.evictor().set_time(now_us);
      if (now_us >= next_report_us_) {
        next_report_us_ = now_us + kReportIntervalUs;
        const std::string activity = fmt::format(
            "{} {}: {}%", verb,
            file.is_snapshot() ? "the snapshot" : fmt::format("journal {}", file.header.journal),
            bytes_read * 100 / file.whole_size);
        log::notice("{}", activity);
        environment_.on_activity(activity);
      }
      return visit(frame);
    };
    return file.read(environment_.file_system, report_and_visit, &bytes_read);
  }

  Result<> apply(std::span<const disk::Record> frame, bool in_snapshot) {
    // Several strings at a time, so that their cache misses overlap.
    std::array<store::Change, 16> window;
    const auto is_for_collections = [&](const disk::Record& record) {
      return record.is_of_collection() || (in_snapshot && record.kind == disk::Record::kRemove);
    };
    while (!frame.empty()) {
      if (is_for_collections(frame.front())) {
        if (!apply_to_collection(frame.front(), in_snapshot)) return tmpfs_is_full();
        frame = frame.subspan(1);
        continue;
      }
      size_t size = 0;
      for (; size < window.size() && !frame.empty() && !is_for_collections(frame.front());
           frame = frame.subspan(1)) {
        const disk::Record& record = frame.front();
        const auto outcome = plan_.next(record, in_snapshot);
        if (!outcome) continue;
        store::Change& change = window[size++] = change_for(record, *outcome, in_snapshot);
        change.value = record.value;
        keyspace_.dict(change.key.database).prefetch_bucket(change.key.hash);
      }
      for (const store::Change& change : std::span(window).first(size)) {
        if (change.deadline < keyspace_.now()) {
          drop_expired(change.key);
        } else if (!store(change)) {
          return tmpfs_is_full();
        }
      }
    }
    return {};
  }

  store::Key key_of(const disk::Record& record) const {
    return keyspace_.key(databases_[record.table], record.key);
  }

  store::Change change_for(const disk::Record& record, const ReplayPlan::Outcome& outcome,
                           bool in_snapshot) const {
    store::Change change{
        .cause = store::Cause::kLoad, .key = key_of(record), .deadline = outcome.deadline};
    if (in_snapshot) change.access = record.word & shm::kAccessMask;
    return change;
  }

  // Only a key's last whole value is loaded. So edits that came before it, or that belong to a
  // collection that is gone, find nothing to resume.
  bool apply_to_collection(const disk::Record& record, bool in_snapshot) {
    const auto outcome = plan_.next(record, in_snapshot);
    uint64_t number = std::exchange(next_member_, next_member_ + record.members);
    const store::Key key = key_of(record);
    if (record.kind == disk::Record::kEdits) {
      collections_.resume(key, record.type, /*counts_as_write=*/!in_snapshot);
    } else if (!outcome) {
      return true;
    } else if (record.kind == disk::Record::kRemove) {
      collections_.remove(key);
    } else if (outcome->deadline < keyspace_.now()) {
      drop_expired(key);
    } else {
      collections_.start(change_for(record, *outcome, in_snapshot), record.type,
                         uint64_t{outcome->mebibytes} << 20);
    }
    disk::MemberReader reader(record);
    for (disk::Member member; collections_.takes_members() && reader.next(member);) {
      const MemberPlan::Verdict verdict = member_plan_.verdict(number++);
      if (verdict == MemberPlan::Verdict::kSkip) continue;
      if (verdict == MemberPlan::Verdict::kLoadName) member.value = {};
      if (!collections_.add({member.name, member.value, member.number})) return false;
    }
    return collections_.pause();
  }

  // A scan can come to a key twice, and the earlier value must not stand in for the later.
  void drop_expired(const store::Key& key) {
    ++expired_;
    collections_.remove(key);
  }

  // False if the tmpfs stays full.
  bool store(const store::Change& change) {
    while (const auto refusal = filler_.put(change)) {
      if (filler_.raise_limit(*refusal)) continue;
      environment_.on_activity("waiting for room on the segment's tmpfs");
      if (!environment_.segments.wait_for_room()) return false;
    }
    return true;
  }

  Error tmpfs_is_full() const {
    return Error{fmt::format(
        "the segment's tmpfs is full after {} of the saved keys, and the files have been left as "
        "they are. A client that has been idle since the last segment was removed still holds "
        "its memory: restart those that `lsof +L1` lists. Or enlarge the tmpfs, or start with "
        "fewer keys by a lower maxmemory and a policy such as allkeys-lru",
        human_size(keyspace_.used_memory()))};
  }

  const Environment& environment_;
  const std::string& dir_;
  commands::Engine& engine_;
  store::Keyspace& keyspace_;
  int64_t next_report_us_ = environment_.clock.monotonic_us() + kReportIntervalUs;
  Filler filler_{engine_};
  CollectionFiller collections_{filler_,
                                [this](const store::Change& change) { return store(change); }};
  std::array<int, shm::kDatabases> databases_{};  // by table
  ReplayPlan plan_;
  MemberPlan member_plan_;
  uint64_t next_member_ = 0;
  uint64_t expired_ = 0;
  std::set<std::pair<int, std::string>> edited_after_gaps_;  // tables and keys
};

}  // namespace

Result<Loaded> load(const Environment& environment, const std::string& dir, const Files& files,
                    commands::Engine& engine) {
  environment.on_activity("loading the files");
  return Loader(environment, dir, engine).load(files);
}

}  // namespace larder::persist
