#include "daemon/upstream/pattern_walk.hpp"

#include <fmt/format.h>

namespace larder::upstream {
namespace {

constexpr const char* kKeysPerScan = "1000";
constexpr int kMaxWalks = 3;

// Redis may order the bytes of a range as signed, where Larder does not. So a pattern that has a
// set is sent only as far as its first special character, and the rest is matched here.
std::string pattern_to_send(const std::string& pattern) {
  if (pattern.find('[') == std::string::npos) return pattern;
  return pattern.substr(0, pattern.find_first_of("*?[\\")) + '*';
}

// A slot that is being migrated can take a key from a master that the walk has yet to reach to one
// that it has finished. A second round of the masters finds that key in its new place.
std::vector<int> masters_to_walk(const Link& link) {
  if (!link.is_cluster() || link.slots().first_slots().empty()) return {Exchange::kAnySlot};
  const std::vector<int>& masters = link.slots().first_slots();
  std::vector<int> rounds = masters;
  rounds.insert(rounds.end(), masters.begin(), masters.end());
  return rounds;
}

}  // namespace

PatternWalk::PatternWalk(NearCache& cache, int database, commands::KeyFilter filter,
                         std::function<void()> on_progress, commands::OnValue done)
    : cache_(cache),
      link_(cache.link()),
      database_(database),
      filter_(std::move(filter)),
      on_progress_(std::move(on_progress)),
      done_(std::move(done)),
      slots_version_(link_.slots().version()),
      connects_(link_.connects()) {}

void PatternWalk::send(int slot, Command command, bool awaits_invalidations,
                       std::function<void(Outcome)> done) {
  ++cache_.copies_in(database_).statistics.forwarded;
  Exchange exchange{.database = database_, .slot = slot};
  exchange.commands.push_back(std::move(command));
  exchange.connection = [database = database_](Node& node) { return &node.for_commands(database); };
  exchange.awaits_invalidations = awaits_invalidations;
  exchange.done = std::move(done);
  link_.send(std::move(exchange));
}

// SWAPDB, from any host, leaves the cursor in another table, so the swaps are counted before and
// after each walk. A cluster has no SWAPDB, and an upstream that refuses INFO cannot be checked.
void PatternWalk::check_swaps() {
  if (link_.is_cluster()) return on_swaps({});
  send(Exchange::kAnySlot, {"INFO", "commandstats"}, /*awaits_invalidations=*/false,
       [this, self = shared_from_this()](Outcome outcome) {
         if (outcome.kind == Outcome::kRefused) return on_swaps({});
         if (outcome.kind == Outcome::kAnswered) {
           return on_swaps(std::string(swaps_in(outcome.replies[0].text)));
         }
         failure_ = std::move(outcome);
         fail();
       });
}

void PatternWalk::on_swaps(std::string swaps) {
  if (walks_ != 0) {
    if (swaps == swaps_) return done_({Value::kInteger, deleted_});
    cache_.drop_all();  // the link may not have noticed the swap yet
  }
  if (++walks_ > kMaxWalks) {
    failure_ = {Outcome::kLost, "its databases were swapped during each of three walks"};
    return fail();
  }
  swaps_ = std::move(swaps);
  masters_ = masters_to_walk(link_);
  scan("0");
}

// Another host may have deleted a covered key a moment ago. The scan does not find that key, so its
// copy here goes only with the upstream's invalidation, which must therefore be waited for.
void PatternWalk::scan(const std::string& cursor) {
  send(masters_.back(),
       {"SCAN", cursor, "MATCH", pattern_to_send(filter_.pattern()), "COUNT", kKeysPerScan},
       /*awaits_invalidations=*/true,
       [self = shared_from_this()](Outcome outcome) { self->on_scanned(std::move(outcome)); });
}

void PatternWalk::on_scanned(Outcome outcome) {
  if (outcome.kind == Outcome::kAnswered) {
    if (outcome.replies[0].elements.size() != 2) {
      outcome = {Outcome::kLost, "its reply to SCAN makes no sense"};
    } else if (link_.slots().version() != slots_version_ || link_.connects() != connects_) {
      outcome = {Outcome::kLost, "its keys have moved to another server, so some would be missed"};
    }
  }
  if (outcome.kind != Outcome::kAnswered) {
    failure_ = std::move(outcome);
    return fail();
  }
  on_progress_();
  if (!outcome.tracked) cache_.drop_all();

  std::vector<Value>& reply = outcome.replies[0].elements;
  cursor_ = std::move(reply[0].text);
  // A DEL of several keys would be refused by a cluster while their slot is being migrated.
  std::vector<std::string> together;
  parts_under_way_ = 1;  // this function, since a DEL may fail at once
  for (Value& key : reply[1].elements) {
    if (!filter_.covers(key.text)) continue;
    if (link_.is_cluster()) {
      delete_keys(slot_of(key.text), {key.text});
    } else {
      together.push_back(std::move(key.text));
    }
  }
  if (!together.empty()) delete_keys(Exchange::kAnySlot, std::move(together));
  end_part_of_step();
}

void PatternWalk::delete_keys(int slot, std::vector<std::string> keys) {
  Command command{"DEL"};
  command.insert(command.end(), keys.begin(), keys.end());
  // As for any write: before it goes out, or a value computed earlier could follow it there.
  for (const std::string& key : keys) cache_.void_leases(key);
  ++parts_under_way_;
  send(slot, std::move(command), /*awaits_invalidations=*/false,
       [this, self = shared_from_this(), keys = std::move(keys)](Outcome outcome) {
         for (const std::string& key : keys) cache_.drop(key);
         may_have_deleted_ |= outcome.kind == Outcome::kAnswered || outcome.kind == Outcome::kLost;
         if (outcome.kind == Outcome::kAnswered) {
           deleted_ += outcome.replies[0].integer;
         } else if (!failure_) {
           failure_ = std::move(outcome);
         }
         end_part_of_step();
       });
}

void PatternWalk::end_part_of_step() {
  if (--parts_under_way_ != 0) return;
  if (failure_) return fail();
  if (cursor_ == "0") masters_.pop_back();
  masters_.empty() ? check_swaps() : scan(cursor_);
}

void PatternWalk::fail() {
  Failure failure = failure_of(*failure_, /*writes=*/false);
  if (may_have_deleted_) {
    failure = {commands::Status::kOutcomeUnknown,
               fmt::format("only some of the matching keys were deleted, at least {}: {}", deleted_,
                           failure.message)};
  }
  done_(commands::error_reply(failure.status, "ERR " + failure.message));
}

}  // namespace larder::upstream
