#include "tests/persistence/simulation/host.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "daemon/store/keyspace.hpp"

namespace larder::simulation {

// ---- Segments ----

class Tmpfs::Segment final : public persist::Segment {
 public:
  Segment(Tmpfs& tmpfs, std::shared_ptr<shm::Header> memory)
      : tmpfs_(tmpfs), memory_(std::move(memory)) {}

  shm::Header& header() const override { return *memory_; }

  bool reserve(uint64_t /*begin*/, uint64_t end) override {
    if (memory_ == tmpfs_.installed_) return true;
    tmpfs_.crash_point();
    return tmpfs_.pinned_for == 0 || end <= tmpfs_.left_while_pinned;
  }

  Result<> install() override {
    tmpfs_.crash_point();
    const bool replaces_one = std::exchange(tmpfs_.installed_, memory_) != nullptr;
    tmpfs_.on_install(*memory_, replaces_one);
    tmpfs_.crash_point();
    return {};
  }

  void discard() override {
    if (memory_ == tmpfs_.installed_) tmpfs_.installed_.reset();
    tmpfs_.crash_point();
  }

 private:
  Tmpfs& tmpfs_;
  std::shared_ptr<shm::Header> memory_;
};

Result<std::unique_ptr<persist::Segment>> Tmpfs::open_last(const persist::Files& /*files*/) {
  return std::unique_ptr<persist::Segment>(installed_ ? std::make_unique<Segment>(*this, installed_)
                                                      : nullptr);
}

Result<std::unique_ptr<persist::Segment>> Tmpfs::create(std::optional<uint64_t> hash_seed) {
  constexpr uint64_t kCapacity = 16 << 20;
  void* const place =
      mmap(nullptr, kCapacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(place != MAP_FAILED, "no memory for a segment");
  const std::shared_ptr<shm::Header> memory(static_cast<shm::Header*>(place),
                                            [](void* each) { munmap(each, kCapacity); });
  const uint64_t id = random_.next();
  store::format_segment(*memory, id, kCapacity, hash_seed.value_or(id + 1));
  return std::unique_ptr<persist::Segment>(std::make_unique<Segment>(*this, memory));
}

bool Tmpfs::wait_for_room() {
  constexpr int kPatience = 5;
  require(pinned_for != 0, "it waits for room on a tmpfs that has enough");
  ++waits;
  crash_point();
  return pinned_for <= kPatience && pinned_for-- != 0;
}

// ---- Threads ----

class Scheduler::Threads final : public persist::Threads {
 public:
  explicit Threads(Scheduler& scheduler) : scheduler_(scheduler) {}
  ~Threads() override { scheduler_.tasks_ = {}; }

  void post(Name thread, std::function<void()> task) override {
    scheduler_.tasks_[thread].push_back(std::move(task));
  }

  void wait() override {
    auto& own = scheduler_.tasks_[kLoop];
    while (own.empty() || scheduler_.random_.one_in(2)) {
      if (scheduler_.run_any()) continue;
      require(!own.empty(), "the loop waits for something that will never come");
      break;
    }
    const std::function<void()> task = std::move(own.front());
    own.pop_front();
    task();
  }

 private:
  Scheduler& scheduler_;
};

std::unique_ptr<persist::Threads> Scheduler::start_threads() {
  return std::make_unique<Threads>(*this);
}

void Scheduler::run_as(Name thread, const std::function<void()>& work) {
  struct Turn {
    ~Turn() {
      scheduler.is_busy_[scheduler.current_] = false;
      scheduler.current_ = before;
    }
    Scheduler& scheduler;
    Name before;
  } const turn{*this, std::exchange(current_, thread)};
  is_busy_[thread] = true;
  work();
}

bool Scheduler::run_task_of(Name thread) {
  if (is_busy_[thread] || tasks_[thread].empty()) return false;
  const std::function<void()> task = std::move(tasks_[thread].front());
  tasks_[thread].pop_front();
  run_as(thread, task);
  return true;
}

bool Scheduler::run_any() {
  const uint64_t first = random_.below(tasks_.size());
  for (uint64_t i = 0; i < tasks_.size(); ++i) {
    if (run_task_of(static_cast<Name>((first + i) % tasks_.size()))) return true;
  }
  return false;
}

bool Scheduler::run_on_loop(const std::function<void()>& work) {
  if (is_busy_[Name::kLoop]) return false;
  run_as(Name::kLoop, work);
  return true;
}

bool Scheduler::is_idle() const {
  return std::ranges::all_of(tasks_, [](const auto& each) { return each.empty(); }) &&
         std::ranges::none_of(is_busy_, std::identity());
}

}  // namespace larder::simulation
