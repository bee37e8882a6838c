// Fetches the touches that clients have queued, and applies them, a bounded amount at a time.
//
// A read makes no system call, so nothing tells the daemon which queues have touches. It looks at
// the queues that have had some lately on every tick and before it evicts, and at the others once a
// second. So idle clients add nothing to the cost of a write.
#pragma once

#include <list>
#include <vector>

#include "daemon/ipc/receiver.hpp"

namespace larder::ipc {

class TouchCollector {
  struct Queue;

 public:
  // The queues of one receiver, one for each reader slot in use. Before it is destroyed,
  // retire() must have returned true, unless the collector is going too.
  class Source {
   public:
    explicit Source(Receiver& receiver) : receiver_(receiver) {}

   private:
    friend TouchCollector;
    Receiver& receiver_;
    std::vector<std::list<Queue>::iterator> queues_;
    bool retiring_ = false;
  };

  explicit TouchCollector(eviction::AccessTracker& tracker) : tracker_(tracker) {}

  // For a client that has just connected or sent a request, and so is likely to read.
  void activate(Source& source);
  // Applies the last touches of a client that has gone. False if it needs another call.
  bool retire(Source& source);

  // Before eviction: applies the touches of the active queues, or of the next few if they are many.
  void collect();

  // On every tick. The work is done in step().
  void begin_round(int64_t now_us);
  bool has_work() const { return active_due_ != 0 || idle_due_ != 0 || !fetched_.empty(); }
  void step();

 private:
  struct Queue {
    Source* source;
    uint32_t slot;
    bool active;
    int64_t last_use_us;
  };
  using Ring = std::list<Queue>;  // the next to visit comes first

  void add_new_queues(Source& source);
  void move_to_back(Ring::iterator queue, bool active);
  void visit_next(Ring& ring);
  // Applies fetched touches, and counts them off `allowance`. True if it could apply more.
  bool apply(size_t& allowance);

  eviction::AccessTracker& tracker_;
  Ring active_;
  Ring idle_;
  size_t active_due_ = 0;  // visits that this round still owes
  size_t idle_due_ = 0;
  int64_t round_us_ = 0;
  std::vector<shm::Touch> fetched_;  // from one queue
  size_t applied_ = 0;               // of those
};

}  // namespace larder::ipc
