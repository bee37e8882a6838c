#include "daemon/ipc/report_collector.hpp"

#include "base/log.hpp"
#include "base/text.hpp"
#include "daemon/ipc/drain.hpp"

namespace larder::ipc {
namespace {

using Phase = commands::Recording::Phase;

// One poll ends after either of these, or sooner if it has a full batch.
constexpr size_t kVisitsPerPoll = 2048;
constexpr size_t kWordsClearedPerPoll = 4 * shm::kReportWords;
// No thread makes this many reads between two sweeps.
constexpr uint64_t kImpossibleCount = uint64_t{1} << 36;

uint64_t risen_by(uint64_t count, uint64_t& collected) {
  return count - std::exchange(collected, count);
}

}  // namespace

ReportCollector::Source::Source(ReportCollector& collector, Receiver& receiver,
                                shm::Channel& channel, shm::Features features)
    : collector_(collector),
      receiver_(receiver),
      channel_(channel),
      features_(features),
      // At the front, or a stream of new clients could keep a sweep from ever ending.
      place_(collector.sources_.insert(collector.sources_.begin(), this)) {}

ReportCollector::Source::~Source() {
  if (collector_.next_ == place_) {
    ++collector_.next_;
    collector_.next_slot_ = 0;
  }
  collector_.sources_.erase(place_);
}

ReportCollector::ReportCollector(commands::Recording& recording, const uint64_t& refusals)
    : recording_(recording), refusals_(refusals) {
  recording_.sweep_with([this](bool starts_afresh) { return sweep(starts_afresh); });
}

void ReportCollector::retire(Source& source) {
  if (recording_.phase() != Phase::kOn && recording_.phase() != Phase::kDraining) return;
  const uint32_t slots = source.receiver_.reader_slots();
  for (uint32_t slot = 0; slot < slots; ++slot) collect(source, slot);
}

bool ReportCollector::sweep(bool starts_afresh) {
  if (starts_afresh) {
    next_ = sources_.begin();
    next_slot_ = 0;
  }
  // Earlier refusals count too, since nothing says whether those clients are still reading.
  uint64_t& refused = recording_.totals().refused_clients;
  refused = std::max(refused, refusals_);

  size_t cleared = 0;
  // At least one visit, so that a flood of writes cannot starve the readers' queues.
  for (size_t visits = 1; next_ != sources_.end(); ++visits) {
    Source& source = **next_;
    if (recording_.phase() == Phase::kClearing) {
      clear(source, next_slot_);
      cleared += fetched_.size();
    } else {
      collect(source, next_slot_);
    }
    if (++next_slot_ >= source.receiver_.reader_slots()) {
      ++next_;
      next_slot_ = 0;
    }
    if (visits == kVisitsPerPoll || cleared >= kWordsClearedPerPoll) break;
    if (!fetched_.empty() && recording_.has_full_batch()) break;
  }
  return next_ == sources_.end();
}

// Forgets what a slot has counted and queued before this recording.
void ReportCollector::clear(Source& source, uint32_t slot) {
  if (source.collected_.size() <= slot) source.collected_.resize(slot + 1);
  source.is_counted_as_old_ = source.is_garbled_ = false;
  fetched_.clear();
  if ((source.features_ & shm::kRecording) == 0) {
    const shm::ReadReports counts = shm::reports_in(source.channel_, slot);
    source.collected_[slot].reads = *counts.hits + *counts.misses;
    return;
  }
  shm::RecordingSlot& own = shm::recording_slot_in(source.channel_, source.features_, slot);
  source.collected_[slot] = {own.reads, own.misses, own.hit_bytes, own.lost};
  // If the queue is garbled, the next sweep will find that too.
  drain(own.reports, shm::kReportWords, fetched_);
}

void ReportCollector::collect(Source& source, uint32_t slot) {
  fetched_.clear();
  if (source.is_garbled_) return;
  if (source.collected_.size() <= slot) source.collected_.resize(slot + 1);
  if (collect_reports(source, slot)) return;
  // Its requests and touches may be sound, so it keeps its channel.
  source.is_garbled_ = true;
  ++recording_.totals().garbled_clients;
  log::warning("the recording goes on without the client {}, whose reports are garbled",
               quote(source.receiver_.name()));
}

// False if they are garbled.
bool ReportCollector::collect_reports(Source& source, uint32_t slot) {
  commands::Recording::Totals& totals = recording_.totals();
  Source::Counts& collected = source.collected_[slot];
  if ((source.features_ & shm::kRecording) == 0) {
    const shm::ReadReports counts = shm::reports_in(source.channel_, slot);
    const uint64_t reads = risen_by(*counts.hits + *counts.misses, collected.reads);
    if (reads >= kImpossibleCount) return false;
    totals.old_clients += !std::exchange(source.is_counted_as_old_, true);
    totals.unreported_reads += reads;
    return true;
  }
  shm::RecordingSlot& own = shm::recording_slot_in(source.channel_, source.features_, slot);
  if (!drain(own.reports, shm::kReportWords, fetched_)) return false;
  // After the queue, so that every read that is reported has been counted.
  const uint64_t misses = risen_by(own.misses, collected.misses);
  const uint64_t hit_bytes = risen_by(own.hit_bytes, collected.hit_bytes);
  const uint64_t lost = risen_by(own.lost, collected.lost);
  const uint64_t reads = risen_by(own.reads, collected.reads);
  if (std::max({reads, misses, lost, hit_bytes >> 20}) >= kImpossibleCount) return false;
  totals.reads += reads;
  totals.misses += misses;
  totals.hit_bytes += hit_bytes;
  totals.lost += lost;
  return recording_.add_reports(
      {reinterpret_cast<const char*>(fetched_.data()), fetched_.size() * sizeof(uint64_t)});
}

}  // namespace larder::ipc
