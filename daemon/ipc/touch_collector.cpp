#include "daemon/ipc/touch_collector.hpp"

namespace larder::ipc {
namespace {

// Looking at this many queues costs less than an eviction does. While there are no more in all,
// none is treated as idle.
constexpr size_t kFewQueues = 32;
// A queue is idle once it has been empty for this long, and is then visited this often.
constexpr int64_t kQueueIdleUs = 1'000'000;

// About 100 us of work, in the background.
constexpr size_t kVisitsPerStep = 256;
constexpr size_t kTouchesPerStep = 1024;
// A write that evicts waits for no more than these.
constexpr size_t kTouchesBeforeEvicting = 8192;

}  // namespace

void TouchCollector::activate(Source& source) {
  if (source.retiring_) return;
  if (source.queues_.empty()) return add_new_queues(source);
  const Ring::iterator own = source.queues_.front();
  own->last_use_us = round_us_;
  if (!own->active) move_to_back(own, /*active=*/true);
}

void TouchCollector::add_new_queues(Source& source) {
  if (source.retiring_) return;
  for (auto slot = static_cast<uint32_t>(source.queues_.size());
       slot < source.receiver_.reader_slots(); ++slot) {
    source.queues_.push_back(active_.insert(active_.end(), {&source, slot, true, round_us_}));
  }
}

bool TouchCollector::retire(Source& source) {
  add_new_queues(source);
  source.retiring_ = true;
  for (size_t allowance = kTouchesPerStep; apply(allowance);) {
    if (source.queues_.empty()) return true;
    const Ring::iterator last = source.queues_.back();
    source.receiver_.collect_touches(last->slot, fetched_);
    (last->active ? active_ : idle_).erase(last);
    source.queues_.pop_back();
  }
  return source.queues_.empty() && fetched_.empty();
}

void TouchCollector::collect() {
  size_t allowance = kTouchesBeforeEvicting;
  for (size_t visits = std::min(active_.size(), kFewQueues); apply(allowance) && visits != 0;
       --visits) {
    visit_next(active_);
  }
}

void TouchCollector::begin_round(int64_t now_us) {
  const int64_t elapsed_us = std::min(now_us - std::exchange(round_us_, now_us), kQueueIdleUs);
  active_due_ = active_.size();
  idle_due_ = std::min(idle_.size(), idle_due_ + idle_.size() * elapsed_us / kQueueIdleUs + 1);
}

void TouchCollector::step() {
  size_t allowance = kTouchesPerStep;
  for (size_t visits = 0; apply(allowance) && has_work() && visits < kVisitsPerStep; ++visits) {
    // The idle ones first: they are quick, and the active ones may never all be done.
    const bool idle = idle_due_ != 0;
    --(idle ? idle_due_ : active_due_);
    visit_next(idle ? idle_ : active_);
  }
}

void TouchCollector::visit_next(Ring& ring) {
  if (ring.empty()) return;
  const auto queue = ring.begin();
  queue->source->receiver_.collect_touches(queue->slot, fetched_);
  if (!fetched_.empty()) queue->last_use_us = round_us_;
  move_to_back(queue, /*active=*/active_.size() + idle_.size() <= kFewQueues ||
                          round_us_ - queue->last_use_us < kQueueIdleUs);
  if (queue->slot == 0) add_new_queues(*queue->source);
}

void TouchCollector::move_to_back(Ring::iterator queue, bool active) {
  Ring& from = std::exchange(queue->active, active) ? active_ : idle_;
  Ring& to = active ? active_ : idle_;
  to.splice(to.end(), from, queue);
}

bool TouchCollector::apply(size_t& allowance) {
  if (fetched_.empty()) return allowance != 0;
  const size_t count = std::min(allowance, fetched_.size() - applied_);
  tracker_.apply(std::span(fetched_).subspan(applied_, count));
  allowance -= count;
  if ((applied_ += count) == fetched_.size()) {
    fetched_.clear();
    applied_ = 0;
  }
  return allowance != 0;
}

}  // namespace larder::ipc
