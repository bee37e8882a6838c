// The C API: computing a value once for the whole host, under a lease from the daemon.
#include "client/src/arguments.hpp"
#include "client/src/lease_terms.hpp"
#include "client/src/whole_read.hpp"

using namespace larder;
using namespace larder::client;

namespace {

constexpr int64_t kKeepWaitingEveryMs = 100;

class Computation {
 public:
  Computation(larder_client& client, larder_computation& work, int64_t max_wait_ms)
      : client_(client), work_(work), asker_(work.stale_for_ms, work.lease_ms, max_wait_ms) {}

  Status run() {
    for (bool is_reread = false;; is_reread = true) {
      const Status found = read(is_reread);
      if (found == Status::kOk && (asker_.is_fresh(deadline_ms_) || !should_refresh())) {
        return deliver(value_);
      }
      if (found != Status::kOk && found != Status::kMiss) return found;
      const Status turn = found == Status::kOk ? Status::kMiss : wait_for_turn();
      if (turn == Status::kMiss) return compute();
      if (turn != Status::kOk && turn != Status::kConditionFailed) return turn;
    }
  }

 private:
  std::string_view key() const { return bytes_at(work_.key, work_.key_len); }

  Status read(bool is_reread) {
    larder_read read{work_.key, work_.key_len, small_.data(), small_.size(), 0, 0, LARDER_OK};
    // Read as a batch of one, because a batch treats a collection as a miss.
    const auto attempt = [&] {
      ThreadState& thread = ThreadState::of(client_);
      thread.set_rereading(is_reread);
      const larder_status failure = larder_get_many(&client_, &read, 1);
      thread.set_rereading(false);
      return static_cast<Status>(failure != LARDER_OK ? failure : read.status);
    };
    const Status status = read_whole(read, attempt, [&](size_t size) {
      large_.resize(size);
      return large_.data();
    });
    value_ = bytes_at(read.buf, read.len);
    deadline_ms_ = read.deadline_ms;
    return status;
  }

  // Whether this caller is to refresh the stale value. If so, it holds the lease.
  bool should_refresh() {
    const RefreshPause pause(ThreadState::of(client_).view(), key(), deadline_ms_);
    if (!pause.allows_asking()) return false;
    if (ask(asker_.terms_to_refresh(), Deadline(kStalePatience)) == Status::kMiss) return true;
    pause.begin();
    return false;
  }

  // Each wait is short of the timeout, so that a silent daemon is still noticed.
  Status wait_for_turn() {
    if (asker_.has_waited() && work_.keep_waiting != nullptr &&
        work_.keep_waiting(work_.context) == 0) {
      return fail(Status::kComputeFailed, {kGaveUpWaiting});
    }
    const int64_t timeout_ms = client_.options().timeout_ms;
    int64_t wait_ms = (timeout_ms + 1) / 2;
    if (work_.keep_waiting != nullptr) wait_ms = std::min(wait_ms, kKeepWaitingEveryMs);
    const std::optional<shm::LeaseTerms> terms = asker_.terms_to_wait(wait_ms);
    return terms ? ask(*terms, Deadline(lease_patience(*terms, timeout_ms))) : waited_too_long();
  }

  Status ask(const shm::LeaseTerms& terms, const Deadline& deadline) {
    static constinit std::atomic<int64_t> last_token = 0;
    token_ = ++last_token;
    Answer answer;
    const Status status = ThreadState::of(client_).call(
        {{.op = shm::Op::kLease, .amount = token_}, key(), bytes_at(&terms, sizeof terms)}, answer,
        deadline);
    // After a timeout the lease may still be granted, and nobody would use it.
    if (status == Status::kUnavailable) release(/*patience_ms=*/0);
    return status;
  }

  // It may have to wait for room, since the queue may be full of the computation's own posts.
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
    const int64_t life_ms = asker_.life_ms(work_.ttl_ms);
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
  LeaseAsker asker_;
  std::array<char, 1024> small_;  // no more, since computations nest on the stack
  std::string large_;
  std::string_view value_;
  int64_t deadline_ms_ = 0;
  int64_t token_ = 0;
};

}  // namespace

larder_status larder_get_or_compute(larder_client* client, larder_computation* computation) {
  return larder_get_or_compute_within(client, computation, LARDER_NO_TTL);
}

larder_status larder_get_or_compute_within(larder_client* client, larder_computation* computation,
                                           int64_t max_wait_ms) {
  return guarded([&] {
    if (client == nullptr || computation == nullptr || computation->compute == nullptr) {
      return null_argument();
    }
    computation->stored = LARDER_MISS;
    if (client->session() != nullptr) {
      return fail(Status::kInvalidArgument, {"a session cannot wait for a value; use "
                                             "larder_session_get_or_lease()"});
    }
    const Status checked = first_failure(
        check_ttl(computation->ttl_ms),
        check_lease_terms(computation->stale_for_ms, computation->lease_ms, max_wait_ms));
    return checked != Status::kOk ? checked : Computation(*client, *computation, max_wait_ms).run();
  });
}
