// Fetches the reports that clients queue during a recording, a bounded amount at a time.
//
// Unlike the collector of touches, it goes round every queue, idle or not: only then is it known
// that no earlier report is still to come, so that the log can be written in order.
#pragma once

#include <list>
#include <vector>

#include "daemon/ipc/receiver.hpp"

namespace larder::ipc {

class ReportCollector {
 public:
  // The queues of one receiver, for as long as this lives.
  class Source {
   public:
    Source(ReportCollector& collector, Receiver& receiver, shm::Channel& channel,
           shm::Features features);
    Source(const Source&) = delete;
    Source& operator=(const Source&) = delete;
    ~Source();

   private:
    friend ReportCollector;
    struct Counts {
      uint64_t reads = 0;
      uint64_t misses = 0;
      uint64_t hit_bytes = 0;
      uint64_t lost = 0;
    };

    ReportCollector& collector_;
    Receiver& receiver_;
    shm::Channel& channel_;
    const shm::Features features_;
    std::list<Source*>::iterator place_;
    std::vector<Counts> collected_;  // by reader slot
    // These two are about the present recording.
    bool is_counted_as_old_ = false;
    bool is_garbled_ = false;
  };

  // `refusals` is the front's count of the clients that it has turned away.
  ReportCollector(commands::Recording& recording, const uint64_t& refusals);
  ~ReportCollector() { recording_.sweep_with(nullptr); }

  // Takes the last reports of a client that has gone.
  void retire(Source& source);

 private:
  bool sweep(bool starts_afresh);
  void clear(Source& source, uint32_t slot);
  void collect(Source& source, uint32_t slot);
  bool collect_reports(Source& source, uint32_t slot);

  commands::Recording& recording_;
  const uint64_t& refusals_;
  std::list<Source*> sources_;
  std::list<Source*>::iterator next_ = sources_.end();  // where the sweep goes on
  uint32_t next_slot_ = 0;
  std::vector<uint64_t> fetched_;  // from one queue
};

}  // namespace larder::ipc
