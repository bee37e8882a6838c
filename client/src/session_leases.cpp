// Computing a value once, for a session. It takes the steps of compute_api.cpp, each when the
// one before has had its reply: read the key, ask for the lease, and so on until it has a
// value or the lease.
#include "client/src/arguments.hpp"
#include "client/src/session.hpp"

namespace larder::client {

using shm::Op;

Status Session::get_or_lease(larder_read& read, const LeaseAsker& asker, uint64_t& token) {
  const std::string_view key = bytes_at(read.key, read.key_len);
  char none = 0;
  larder_read local = read;
  if (local.buf == nullptr && local.cap == 0) local.buf = &none;  // null would read no value
  const auto found = static_cast<Status>(larder_try_read(&handle(), &local));
  read.len = local.len;
  read.deadline_ms = local.deadline_ms;
  if (found == Status::kOk) {
    if (asker.is_fresh(read.deadline_ms) ||
        !RefreshPause(ThreadState::of(handle()).view(), key, read.deadline_ms).allows_asking()) {
      return found;
    }
  } else if (found != Status::kMiss && found != Status::kUnavailable) {
    return found;
  }
  if (const Status room = check_room(); room != Status::kOk) {
    return found == Status::kOk ? found : room;
  }

  Lease& lease = leases_.emplace(++last_token_, Lease{std::string(key), asker}).first->second;
  Outcome outcome{.status = found, .deadline = read.deadline_ms};
  if (found == Status::kOk) outcome.data = bytes_at(read.buf, read.len);
  std::optional<Request> step;
  if (found != Status::kUnavailable) step = step_after_read(tag_, last_token_, lease, outcome);
  enqueue_and_send(step ? std::move(*step) : read_for(tag_, last_token_, lease));
  token = last_token_;
  return Status::kPending;
}

Session::Request Session::read_for(uint64_t tag, uint64_t token, const Lease& lease) const {
  Request request = request_for({{.op = Op::kGet}, lease.key}, tag);
  request.lease = token;
  return request;
}

// Empty if `read` is how the whole call ends.
std::optional<Session::Request> Session::step_after_read(uint64_t tag, uint64_t token, Lease& lease,
                                                         Outcome& read) {
  std::optional<shm::LeaseTerms> terms;
  Clock::duration patience = kStalePatience;
  if (read.status == Status::kMiss) {
    // Each wait is short of the timeout, so that a silent daemon is still noticed.
    terms = lease.asker.terms_to_wait((options().timeout_ms + 1) / 2);
    if (terms) {
      patience = lease_patience(*terms, options().timeout_ms);
    } else {
      read = Outcome::failure(waited_too_long());
    }
  } else if (read.status == Status::kOk && !lease.asker.is_fresh(read.deadline)) {
    ThreadState& thread = ThreadState::of(handle());
    thread.try_ready_to_read();
    if (lease.pause.emplace(thread.view(), lease.key, read.deadline).allows_asking()) {
      terms = lease.asker.terms_to_refresh();
      lease.old_value = std::move(read);
    }
  }
  if (!terms) return std::nullopt;
  Request request = request_for({{.op = Op::kLease, .amount = static_cast<int64_t>(token)},
                                 lease.key,
                                 bytes_at(&*terms, sizeof *terms)},
                                tag);
  request.lease = token;
  request.deadline = Clock::now() + patience;
  return request;
}

void Session::conclude_lease_step(Request& request, Outcome outcome) {
  const bool is_grant = request.record.op == Op::kLease && outcome.status == Status::kMiss;
  if (request.record.op == Op::kFulfil) {
    if (is_failure(outcome.status)) send_release(request.lease);
    return report(request, std::move(outcome));
  }
  // A failure of the journal puts every waiting reply in doubt, and this one may have been a grant.
  if (outcome.status == Status::kOutcomeUnknown) send_release(request.lease);
  const auto lease = leases_.find(request.lease);
  if (lease == leases_.end()) {
    // It has timed out or been released, so a grant has come for nobody.
    if (is_grant) send_release(request.lease);
    return report(request, {Status::kComputeFailed, kGaveUpWaiting});
  }
  if (is_grant) {
    lease->second.is_held = true;
    lease->second.old_value.reset();
    return report(request, std::move(outcome));
  }
  if (auto last = take_lease_step(request, lease->second, std::move(outcome))) {
    leases_.erase(lease);
    return report(request, std::move(*last));
  }
  // The next step has taken its place.
  request.is_reported = true;
  --unreported_;
}

// Returns how the whole call ends, or else queues its next step and returns nothing.
std::optional<Outcome> Session::take_lease_step(const Request& request, Lease& lease,
                                                Outcome outcome) {
  if (lease.old_value) {
    lease.pause->begin();
    return std::move(lease.old_value);
  }
  std::optional<Request> step;
  if (request.record.op == Op::kGet) {
    step = step_after_read(request.tag, request.lease, lease, outcome);
  } else if (!is_failure(outcome.status)) {
    step = read_for(request.tag, request.lease, lease);
    step->record.time = shm::kReread;
  }
  if (!step) return outcome;
  enqueue(std::move(*step));
  return std::nullopt;
}

Status Session::fulfil(uint64_t token, std::string_view value, int64_t ttl_ms) {
  if (const Status checked = check_process(); checked != Status::kOk) return checked;
  const auto lease = leases_.find(token);
  if (lease == leases_.end() || !lease->second.is_held) {
    return fail(Status::kInvalidArgument, {"this session holds no such lease; fulfil one once, "
                                           "after its completion has been MISS"});
  }
  const Status checked = first_failure(check_value(value.data(), value.size()), check_ttl(ttl_ms));
  if (checked != Status::kOk) {
    release(token);
    return checked;
  }
  Request request = request_for({{.op = Op::kFulfil,
                                  .time = lease->second.asker.life_ms(ttl_ms),
                                  .amount = static_cast<int64_t>(token)},
                                 lease->second.key,
                                 value},
                                tag_);
  request.lease = token;
  enqueue_and_send(std::move(request));
  leases_.erase(lease);
  return Status::kPending;
}

void Session::release(uint64_t token) {
  if (link_.is_in_forked_child()) return;
  // A wait ends when its present step does, which is within one timeout and a half.
  if (const auto lease = leases_.extract(token); lease && lease.mapped().is_held) {
    send_release(token);
    if (unsent_.size() == 1 && link_.is_welcomed() && !send_first()) on_new_work();
  }
}

// If the link is down, the daemon that granted the lease has gone, and the lease with it.
void Session::send_release(uint64_t token) {
  if (!link_.is_welcomed()) return;
  Request request = request_for({{.op = Op::kRelease, .amount = static_cast<int64_t>(token)}}, 0);
  request.is_reported = true;
  enqueue(std::move(request));
}

}  // namespace larder::client
