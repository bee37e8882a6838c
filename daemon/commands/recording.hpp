// A recording of the accesses to a sample of keys, for `larder-cli record`. Readers report theirs
// through their channels, and the daemon adds the reads that it serves and every write.
//
// The recorder drives it: each of its polls moves a sweep over the clients' queues along, and takes
// what has been gathered. So the daemon does nothing for a recorder that has stopped asking.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "daemon/commands/entry.hpp"
#include "daemon/commands/request.hpp"
#include "daemon/store/keyspace.hpp"
#include "shm/recording.hpp"

namespace larder::commands {

class Recording final : private store::Listener {
 public:
  // A recorder that has not polled for this long loses its recording.
  static constexpr int64_t kPatienceUs = 3'000'000;

  enum class Phase {
    kOff,
    kClearing,  // one sweep throws away what an earlier recording left in the queues
    kOn,
    kDraining,  // readers have been told to stop, and one more sweep takes their last reports
    kDone,
  };

  struct Totals {
    uint64_t reads = 0;  // of all keys in the recorded databases
    uint64_t misses = 0;
    uint64_t hit_bytes = 0;
    uint64_t lost = 0;
    uint64_t old_clients = 0;  // whose library cannot report
    uint64_t unreported_reads = 0;
    uint64_t garbled_clients = 0;
    uint64_t refused_clients = 0;  // these may read on, with no queue that the daemon knows of
    uint64_t used_memory = 0;      // the most that a poll has seen in the recorded databases
  };

  // What one poll gives. Times are counted from the start of the recording.
  struct Batch {
    bool is_last = false;
    int64_t elapsed_us = 0;
    int64_t settled_us = 0;  // no later batch has a report from before this
    Totals totals;
    std::vector<uint64_t> reports;  // packed
  };

  // Visits some more of the clients' queues, and says whether it has now been to all of them.
  using Sweep = std::function<bool(bool starts_afresh)>;

  Recording(store::Keyspace& keyspace, const store::Clock& clock);
  ~Recording() override { cancel(); }

  // ---- For the recorder ----

  // False if another recorder is at work.
  bool start(Completion& recorder, uint32_t one_in, store::Databases databases);
  bool belongs_to(const Completion& client) const { return recorder_.lock().get() == &client; }
  Batch poll();
  void stop();

  // ---- For the front of linked clients ----

  void sweep_with(Sweep sweep) { sweep_ = std::move(sweep); }
  Phase phase() const { return phase_; }
  // Then the sweep should go on in the next poll.
  bool has_full_batch() const;
  Totals& totals() { return totals_; }
  // Takes a client's packed reports, up to the first that is garbled. False if there is one.
  bool add_reports(std::string_view packed);
  // Ends a recording whose recorder has gone or fallen silent.
  void cancel_if_abandoned();

  // ---- For the reads that the daemon serves ----

  bool is_on() const { return phase_ == Phase::kOn; }
  // See shm::kReread.
  static bool is_reread(const Request& request) {
    return request.time == shm::kReread && (request.op == Op::kGet || request.op == Op::kGetMany);
  }
  bool is_rereading() const { return is_rereading_; }
  template <class Run>
  void while_rereading(Run run) {
    is_rereading_ = true;
    run();
    is_rereading_ = false;
  }
  void report_read(const store::Key& key, const Entry& entry);
  // For a read that an upstream must answer. Wraps `done` so that it reports the miss and the copy
  // that was made, unless the client has too little room and will read the key again.
  using Done = std::function<void(const Reply&)>;
  Done reporting_fetch(const store::Key& key, Done done);
  // For a read that goes to an upstream as it is: each of its keys is a miss.
  void report_forwarded(const Request& request);

 private:
  void on_commit(std::span<const store::Change> batch) override;
  void report_change(const store::Change& change);
  void report(const store::Key& key, shm::AccessReport report);
  void append(const shm::AccessReport& report, std::string_view key, uint64_t hash);
  void end_sweep();
  void switch_on();
  void switch_off();
  void cancel();

  store::Keyspace& keyspace_;
  const store::Clock& clock_;
  Sweep sweep_;
  Phase phase_ = Phase::kOff;
  std::weak_ptr<Completion> recorder_;
  shm::KeySample sample_;
  bool is_rereading_ = false;
  Totals totals_;
  std::vector<uint64_t> reports_;
  int64_t polled_us_ = 0;
  int64_t started_us_ = 0;
  int64_t stopped_us_ = 0;
  std::optional<int64_t> sweep_began_us_;  // of the sweep under way
  int64_t settled_us_ = 0;                 // when the last whole sweep began
};

}  // namespace larder::commands
