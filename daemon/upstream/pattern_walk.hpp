// Deleting by pattern on an upstream, which has no command for it: SCAN each master in turn, and
// DEL what each step finds.
//
// It uses the connections that linked clients share, so it comes after any computed value that is
// already on its way there. It needs no client, so it runs to its end even if its caller has left.
#pragma once

#include "daemon/upstream/near_cache.hpp"

namespace larder::upstream {

// The exchanges that it has under way keep it alive.
class PatternWalk final : public std::enable_shared_from_this<PatternWalk> {
 public:
  PatternWalk(NearCache& cache, int database, commands::KeyFilter filter,
              std::function<void()> on_progress, commands::OnValue done);

  void start() { check_swaps(); }

 private:
  void send(int slot, Command command, bool awaits_invalidations,
            std::function<void(Outcome)> done);
  void check_swaps();
  void on_swaps(std::string swaps);
  void scan(const std::string& cursor);
  void on_scanned(Outcome outcome);
  void delete_keys(int slot, std::vector<std::string> keys);
  void end_part_of_step();
  void fail();

  NearCache& cache_;
  Link& link_;
  const int database_;
  const commands::KeyFilter filter_;
  const std::function<void()> on_progress_;
  const commands::OnValue done_;

  // A cursor means something only to the server that gave it, so these two must not change.
  const uint64_t slots_version_;
  const uint64_t connects_;
  std::vector<int> masters_;  // a slot of each master that is yet to be finished, the present last
  std::string swaps_;         // the upstream's count when the present walk began
  int walks_ = 0;
  std::string cursor_;
  size_t parts_under_way_ = 0;
  int64_t deleted_ = 0;
  bool may_have_deleted_ = false;
  std::optional<Outcome> failure_;
};

}  // namespace larder::upstream
