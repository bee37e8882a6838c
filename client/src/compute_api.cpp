// The C API: computing a value once for the whole host, under a lease from the daemon.
#include <optional>

#include "client/src/arguments.hpp"
#include "shm/hashing.hpp"

using namespace larder;
using namespace larder::client;

namespace {

constexpr int64_t kMaxLeaseMs = int64_t{24} * 60 * 60 * 1000;
// A caller that has an old value waits no longer than this to hear who refreshes it, and asks no
// more often than this.
constexpr std::chrono::milliseconds kStalePatience{20};
constexpr int64_t kStalePauseMs = 100;
constexpr int64_t kKeepWaitingEveryMs = 100;

class Computation {
 public:
  Computation(larder_client& client, larder_computation& work) : client_(client), work_(work) {}

  Status run() {
    for (;;) {
      const Status found = read();
      if (found == Status::kOk && (is_fresh() || !should_refresh())) return deliver(value_);
      if (found != Status::kOk && found != Status::kMiss) return found;
      const Status turn = found == Status::kOk ? Status::kMiss : wait_for_turn();
      if (turn == Status::kMiss) return compute();
      if (turn != Status::kOk && turn != Status::kConditionFailed) return turn;
    }
  }

 private:
  std::string_view key() const { return bytes_at(work_.key, work_.key_len); }
  int64_t lease_ms() const {
    return work_.lease_ms != 0 ? work_.lease_ms : LARDER_DEFAULT_LEASE_MS;
  }

  Status read() {
    for (std::span<char> buffer = small_;; buffer = large_) {
      larder_read read{work_.key, work_.key_len, buffer.data(), buffer.size(), 0, 0, LARDER_OK};
      if (const larder_status failure = larder_get_many(&client_, &read, 1)) {
        return static_cast<Status>(failure);
      }
      if (read.status != LARDER_BUFFER_TOO_SMALL) {
        value_ = {buffer.data(), read.len};
        deadline_ms_ = read.deadline_ms;
        return static_cast<Status>(read.status);
      }
      // Doubling bounds the tries, even if a writer keeps lengthening the value.
      large_.resize(std::max(read.len, std::min(2 * buffer.size(), shm::kMaxValueSize)));
    }
  }

  bool is_fresh() const {
    return work_.stale_for_ms == 0 ||
           deadline_ms_ - clock_ms(CLOCK_REALTIME_COARSE) > work_.stale_for_ms;
  }

  // True with the lease in hand.
  bool should_refresh() {
    // Shared by the process's threads. Keys that collide only make each other ask sooner.
    struct Pause {
      std::atomic<uint64_t> hash;
      std::atomic<int64_t> until_ms;
    };
    static constinit std::array<Pause, 256> pauses{};
    const Attachment& view = ThreadState::of(client_).view();
    const uint64_t hash = shm::hash_key(key(), view.hash_seed ^ deadline_ms_);
    Pause& pause = pauses[hash % pauses.size()];
    if ((pause.hash == hash && clock_ms(CLOCK_MONOTONIC_COARSE) < pause.until_ms) ||
        view.control == nullptr || !view.control->daemon_present()) {
      return false;
    }
    if (ask(0, Deadline(kStalePatience)) == Status::kMiss) return true;
    pause.hash = hash;
    pause.until_ms = clock_ms(CLOCK_MONOTONIC_COARSE) + kStalePauseMs;
    return false;
  }

  // Each wait is short of the timeout, so that a silent daemon is still noticed.
  Status wait_for_turn() {
    if (!patience_) {
      patience_.emplace(std::chrono::milliseconds(2 * lease_ms()));
    } else if (work_.keep_waiting != nullptr && work_.keep_waiting(work_.context) == 0) {
      return fail(Status::kComputeFailed, {"the caller gave up waiting for the value"});
    }
    const int64_t timeout_ms = client_.options().timeout_ms;
    int64_t wait_ms = (timeout_ms + 1) / 2;
    if (work_.keep_waiting != nullptr) wait_ms = std::min(wait_ms, kKeepWaitingEveryMs);
    return ask(patience_->passed() ? shm::LeaseTerms::kInsist : wait_ms,
               Deadline(std::chrono::milliseconds(timeout_ms + timeout_ms / 2 + 2)));
  }

  Status ask(int64_t wait_ms, const Deadline& deadline) {
    static constinit std::atomic<int64_t> last_token = 0;
    token_ = ++last_token;
    const shm::LeaseTerms terms{lease_ms(), wait_ms, work_.stale_for_ms};
    Answer answer;
    const Status status = ThreadState::of(client_).call(
        {{.op = shm::Op::kLease, .amount = token_}, key(), bytes_at(&terms, sizeof terms)}, answer,
        deadline);
    // It may yet be granted, with nobody to use it.
    if (status == Status::kUnavailable) release(/*patience_ms=*/0);
    return status;
  }

  // The queue may be full of the computation's own posts.
  void release(int64_t patience_ms) {
    ThreadState::of(client_).tell({{.op = shm::Op::kRelease, .amount = token_}},
                                  Deadline(std::chrono::milliseconds(patience_ms)));
  }

  Status compute() {
    const void* bytes = nullptr;
    size_t size = 0;
    if (work_.compute(work_.context, &bytes, &size) != 0 || is_null(bytes, size)) {
      release(client_.options().timeout_ms);
      return fail(Status::kComputeFailed, {"the function that computes the value failed"});
    }
    int64_t life_ms = 0;
    if (__builtin_add_overflow(work_.ttl_ms, work_.stale_for_ms, &life_ms)) life_ms = LARDER_NO_TTL;
    const std::string_view value = bytes_at(bytes, size);
    const Status stored =
        submit(&client_, check_value(bytes, size),
               {{.op = shm::Op::kFulfil, .time = life_ms, .amount = token_}, key(), value});
    if (stored != Status::kOk) release(client_.options().timeout_ms);
    work_.stored = static_cast<larder_status>(stored);
    return deliver(value);
  }

  Status deliver(std::string_view value) const {
    if (work_.on_value != nullptr) work_.on_value(work_.context, value.data(), value.size());
    return Status::kOk;
  }

  larder_client& client_;
  larder_computation& work_;
  std::array<char, 1024> small_;  // no more, since computations nest on the stack
  std::string large_;
  std::string_view value_;
  int64_t deadline_ms_ = 0;
  int64_t token_ = 0;
  std::optional<Deadline> patience_;
};

}  // namespace

larder_status larder_get_or_compute(larder_client* client, larder_computation* computation) {
  return guarded([&] {
    if (client == nullptr || computation == nullptr || computation->compute == nullptr) {
      return null_argument();
    }
    computation->stored = LARDER_MISS;
    if (computation->ttl_ms <= 0 || computation->stale_for_ms < 0 || computation->lease_ms < 0 ||
        computation->lease_ms > kMaxLeaseMs || computation->stale_for_ms > LARDER_NO_TTL / 2) {
      return fail(Status::kInvalidArgument, {"the TTL must be above zero, stale_for zero or more "
                                             "and finite, and the lease at most a day"});
    }
    return Computation(*client, *computation).run();
  });
}
