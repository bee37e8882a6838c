#include "daemon/commands/delete_matching.hpp"

#include "daemon/commands/call.hpp"

namespace larder::commands {
namespace {

constexpr std::string_view kOnlyCopiesToMatch =
    "DELMATCH cannot find an upstream's keys in mode \"copies\"; set mode = \"transparent\", or "
    "drop this host's copies with DROPCOPIES";

// Ends the leases on the covered keys, and only then deletes the keys. In that order, a value that
// was being computed when the command came is either refused, or stored before the walk has begun,
// where the walk will find it.
class PatternDelete final : public Job {
 public:
  PatternDelete(const Call& call, KeyFilter filter)
      : commands_(call.commands),
        operations_(call.operations),
        keyspace_(call.keyspace()),
        client_(call.client),
        database_(call.client.database),
        filter_(std::move(filter)) {}

  bool step(reply::Writer& out) override {
    client_.report_progress();
    const store::Budget budget(commands_.engine().clock(), kSliceUs);
    if (next_lease_) {
      next_lease_ = commands_.leases().end_covered(database_, filter_, *next_lease_, budget);
      if (next_lease_) return false;
    }
    if (Upstream* upstream = commands_.router().upstream_of(database_)) {
      hand_over_to(*upstream);
      return true;
    }
    if (!delete_some(budget)) return false;
    reply_with_count(out);
    return true;
  }

 private:
  static constexpr int64_t kSliceUs = 250;
  // Few, because a delete may have many subscribers to tell.
  static constexpr int64_t kKeysBetweenClockReadings = 16;

  // True once the walk has reached its end.
  bool delete_some(const store::Budget& budget) {
    operations_.finish_at_once();
    uint32_t& cursor = cursors_[keyspace_.table_of(database_)];
    do {
      // A delete rearranges its bucket, so the keys are gathered first.
      found_.clear();
      int64_t effort = kKeysBetweenClockReadings;
      cursor = operations_.walk(database_, cursor, filter_.glob(), effort,
                                [&](std::string_view key, const Entry&) {
                                  if (!filter_.spares(key)) add_to_list(found_, key);
                                });
      std::string_view keys = found_;
      while (const auto key = take_from_list(keys)) delete_key(*key);
    } while (cursor != 0 && !budget.spent());
    return cursor == 0;
  }

  // One key at a time, since a batch would need memory that a full cache may not have.
  void delete_key(std::string_view key) {
    const Reply reply = operations_.run({.op = Op::kDelete, .key = keyspace_.key(database_, key)});
    deleted_ += static_cast<int64_t>(reply.status == Status::kOk);
    if (first_ticket_ == 0) first_ticket_ = commands_.durability().ticket();
  }

  // The front holds the reply until the journal has what is still on its way to the disk. That
  // leaves two doubts: the journal may have lost an earlier slice, and while it refuses writes its
  // files may hold covered keys that the cache no longer has.
  void reply_with_count(reply::Writer& out) const {
    const Durability& durability = commands_.durability();
    const bool is_in_doubt =
        (first_ticket_ != 0 && durability.journal_progress().lost_ticket >= first_ticket_) ||
        !durability.refusal(/*only_removes=*/false).empty();
    if (!is_in_doubt) return out.integer(deleted_);
    // Only a late reply can carry a status for a linked client.
    client_.defer_reply()(
        error_reply(Status::kOutcomeUnknown, fmt::format("MISCONF {}", Durability::kLostMessage)));
  }

  void hand_over_to(Upstream& upstream) {
    const auto report_progress = [client = &client_, weak = client_.weak_from_this()] {
      if (!weak.expired()) client->report_progress();
    };
    upstream.delete_matching(database_, std::move(filter_), report_progress, client_.defer_reply());
  }

  Commands& commands_;
  Operations& operations_;
  store::Keyspace& keyspace_;
  Client& client_;
  const int database_;
  KeyFilter filter_;
  std::optional<uint64_t> next_lease_ = 0;
  // By table, since SWAPDB gives the database another. That one is walked from its start, and a
  // table that comes back goes on where it was, so no run of swaps can keep the walk from ending.
  std::array<uint32_t, shm::kDatabases> cursors_{};
  std::string found_;
  int64_t deleted_ = 0;
  uint64_t first_ticket_ = 0;
};

}  // namespace

void delete_matching(Call& call) {
  const bool has_exception = call.size() == 4 && call.is(2, "except");
  if (call.size() != 2 && !has_exception) return call.syntax_error();
  if (call[1].size() > kMaxPatternSize || call.words.back().size() > kMaxPatternSize) {
    return call.error(kPatternTooLong);
  }
  const Upstream* upstream = call.commands.router().upstream_of(call.client.database);
  if (upstream != nullptr && !upstream->settings().transparent) {
    call.commands.statistics().count_unknown(call.client.account(), "delmatch@upstream");
    return call.error(kOnlyCopiesToMatch);
  }
  call.continue_with(std::make_unique<PatternDelete>(
      call, KeyFilter(call[1], has_exception ? std::optional(call[3]) : std::nullopt)));
}

}  // namespace larder::commands
