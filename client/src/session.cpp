#include "client/src/session.hpp"

#include "shm/operations.hpp"

namespace larder::client {
namespace {

using shm::Op;

static_assert(LARDER_SESSION_REQUESTS == shm::kMaxSessionRequests);

// A look for overdue requests visits them all, so the next is at least this much later.
constexpr std::chrono::milliseconds kExpiryPause{4};

}  // namespace

// ---- Starting ----

Status Session::check_process() const {
  if (!link_.is_in_forked_child()) return Status::kOk;
  return fail(Status::kInvalidArgument, {"this session is the parent process's; open another"});
}

Status Session::check_room() const {
  if (const Status checked = check_process(); checked != Status::kOk) return checked;
  if (handle().is_daemon_silent()) return still_silent();
  // With nothing unreported, no completion would come to say that there is room again.
  if (unreported_ < LARDER_SESSION_REQUESTS &&
      (unsent_bytes_ < LARDER_SESSION_BYTES || unreported_ == 0)) {
    return Status::kOk;
  }
  return fail(Status::kQueueFull, {"the session's queue is full; try again after a completion"});
}

Session::Request Session::request_for(const Call& call, uint64_t tag) const {
  const shm::OpTraits traits = shm::traits_of(call.record.op);
  Request request{.tag = tag,
                  .record = call.sized_record(),
                  .payload = {},
                  .needs = traits.needs | call.needs | shm::kSessions,
                  .only_reads = shm::only_reads(call.record.op) || call.only_reads,
                  .may_resend = traits.resend == shm::OpTraits::kResend || call.only_reads,
                  .excerpt = call.excerpt,
                  .deadline = Clock::now() + options().timeout()};
  request.record.database = static_cast<uint8_t>(options().database);
  // A completion carries the value whatever its size. A read starts with little room and is
  // repeated for a long value. A write cannot be repeated without losing its place in the order, so
  // it asks for the most.
  if (traits.reply == shm::OpTraits::kValue) {
    request.record.amount = request.only_reads ? shm::kShortValueRoom : shm::kMaxValueSize;
  }
  request.payload.reserve(request.record.payload_size());
  request.payload.append(call.key).append(call.value).append(call.extra);
  return request;
}

Status Session::start(const Call& call) {
  if (const Status room = check_room(); room != Status::kOk) return room;
  Request request = request_for(call, tag_);
  if ((request.record.flags & shm::kPost) == 0) {
    enqueue_and_send(std::move(request));
    return Status::kPending;
  }
  // To the daemon it is an ordinary request, whose reply the session keeps for sync().
  request.record.flags &= ~shm::kPost;
  request.post = ++last_post_;
  const bool is_first = unsent_.empty();
  unsettled_posts_.insert(request.post);
  enqueue(std::move(request));
  if (is_first && link_.is_welcomed() && send_first()) {
    results_.pop_back();  // the call itself says that it is queued
    return Status::kOk;
  }
  if (is_first) on_new_work();
  return Status::kPending;
}

void Session::enqueue(Request request) {
  const Request& added = unsent_.emplace_back(std::move(request));
  unsent_bytes_ += added.payload.size();
  unreported_ += !added.is_reported;
  expire_at(added.deadline);
}

void Session::expire_at(Clock::time_point deadline) {
  next_expiry_ = std::min(next_expiry_, deadline);
  link_.wake_by(next_expiry_);
}

void Session::enqueue_and_send(Request request) {
  const bool is_first = unsent_.empty();
  enqueue(std::move(request));
  if (is_first && !(link_.is_welcomed() && send_first())) on_new_work();
}

// Called for a request that could not be sent at once. The rest is left to advance(), so that no
// call gets its completion before it has returned.
void Session::on_new_work() { link_.wake_by(Clock::now()); }

Status Session::sync() {
  if (const Status checked = check_process(); checked != Status::kOk) return checked;
  if (unsettled_posts_.empty()) {
    return explain_post_failure(std::exchange(post_failure_, Status::kOk));
  }
  if (handle().is_daemon_silent()) return posts_timed_out();
  if (const Status room = check_room(); room != Status::kOk) return room;
  Request& sync = syncs_.emplace_back(request_for({{.op = Op::kPing}}, tag_));
  sync.post = last_post_;
  ++unreported_;
  expire_at(sync.deadline);
  return Status::kPending;
}

// ---- Making progress ----

const larder_completion* Session::next() noexcept {
  shown_.reset();
  if (link_.is_in_forked_child()) return nullptr;
  // Advance only once for each round of collecting, or handlers that start requests could keep the
  // event loop here for ever.
  if (!std::exchange(is_collecting_, true)) {
    const larder_status status = guarded([this] {
      advance();
      return Status::kOk;
    });
    if (status != LARDER_OK) link_.wake_at(Clock::now() + kRedialPause);
  }
  is_collecting_ = !results_.empty();
  if (results_.empty()) return nullptr;
  shown_.emplace(std::move(results_.front()));
  results_.pop_front();
  return &shown_->show();
}

void Session::advance() {
  const Clock::time_point now = Clock::now();
  if (link_.is_due(now)) link_.wake_at(Clock::time_point::max());

  if (link_.take_progress()) patient_until_ = now + options().timeout();
  const bool was_welcomed = link_.is_welcomed();
  SessionLink::News news = SessionLink::News::kNone;
  if (was_welcomed) {
    news = link_.receive(
        [this](const shm::ReplyPart& part, std::string data) { on_reply(part, std::move(data)); });
    if (news == SessionLink::News::kHungUp) on_hang_up();
  }
  const bool was_dialled = link_.is_dialled();
  if (!link_.is_welcomed()) connect();

  // If the session's owner did not collect for long, the delay is not the daemon's fault, so
  // overdue requests get more time.
  const bool has_heard = was_welcomed ? news == SessionLink::News::kHeard : link_.is_welcomed();
  const bool has_dialled = !was_dialled && link_.is_dialled();
  const bool was_away = now - std::exchange(last_advance_, now) > options().timeout() / 2;
  if (now >= next_expiry_) expire(now, /*extends=*/(has_heard || has_dialled) && was_away);
  link_.wake_by(next_expiry_);

  while (link_.is_welcomed() && !unsent_.empty()) {
    if ((unsent_.front().needs & ~link_.sender().daemon_features()) != 0) {
      Request refused = take_unsent(unsent_.begin());
      conclude(refused, Outcome::failure(needs_later_daemon()));
    } else if (!send_first()) {
      break;
    }
  }
  finish_syncs();
}

void Session::connect() {
  if (!link_.is_dialled()) {
    if (unsent_.empty()) return;
    if (Clock::now() < next_dial_) return link_.wake_by(next_dial_);
  }
  bool may_come_later = false;
  const Status status = link_.connect(may_come_later);
  if (status == Status::kOk) return dial_failure_.reset();
  dial_failure_ = Outcome::failure(status);
  if (may_come_later && !options().fail_fast) {
    next_dial_ = Clock::now() + kRedialPause;
    return link_.wake_by(next_dial_);
  }
  while (!unsent_.empty()) {
    Request refused = take_unsent(unsent_.begin());
    conclude(refused, *dial_failure_);
  }
}

// False if the daemon cannot take it yet. If that is for lack of room, a packet will come.
bool Session::send_first() {
  Request& first = unsent_.front();
  Sender& sender = link_.sender();
  if ((first.needs & ~sender.daemon_features()) != 0 || !link_.takes_requests()) return false;
  if (first.record.number == 0) first.record.number = sender.take_number();
  // Allocate its entry first: once the daemon has the request, nothing may fail.
  const auto place = sent_.try_emplace(sent_.end(), first.record.number);
  if (!sender.try_send(first.record, first.payload, first.streamed)) {
    sent_.erase(place);
    return false;
  }
  Request& sent = place->second = take_unsent(unsent_.begin());
  if (sent.is_post()) report(sent, {});
  return true;
}

Session::Request Session::take_unsent(Requests::iterator request) {
  Request taken = std::move(*request);
  unsent_.erase(request);
  unsent_bytes_ -= taken.payload.size();
  return taken;
}

void Session::on_reply(const shm::ReplyPart& part, std::string data) {
  auto found = sent_.extract(part.number);
  if (!found) return;
  Request& request = found.mapped();
  // The daemon gives up a long reply if its client is slow while others wait.
  const bool asks_again = part.status == Status::kBufferTooSmall ||
                          (part.status == Status::kOutcomeUnknown && request.only_reads);
  if (!asks_again || request.is_reported) {
    return conclude(request, {part.status, std::move(data), part.integer, part.deadline});
  }
  if (part.status == Status::kBufferTooSmall) {
    // Doubling bounds the tries, even if a writer keeps lengthening the value.
    request.record.amount = std::max(part.integer, 2 * request.record.amount);
  }
  request.record.number = request.streamed = 0;
  --unreported_;
  enqueue(std::move(request));
}

// Requests that the daemon never started, or that are safe to repeat, go to its successor
// in the same order.
void Session::on_hang_up() {
  const Sender& sender = link_.sender();
  Requests again;
  for (auto& [number, request] : sent_) {
    if (request.is_reported && !request.is_post()) continue;
    if (!request.may_resend && sender.may_have_applied(number)) {
      conclude(request, Outcome::failure(died_while_applying()));
      continue;
    }
    if (request.is_post()) request.deadline = Clock::now() + options().timeout();
    expire_at(request.deadline);
    unsent_bytes_ += again.emplace_back(std::move(request)).payload.size();
  }
  sent_.clear();
  unsent_.splice(unsent_.begin(), again);
  unsent_.remove_if([](const Request& request) { return request.record.op == Op::kRelease; });
  for (Request& request : unsent_) request.record.number = request.streamed = 0;
  link_.close();
}

void Session::expire(Clock::time_point now, bool extends) {
  Clock::time_point earliest = Clock::time_point::max();
  // Asking who refreshes a value has a short deadline, after which the old value is given. That is
  // no failure, and says little about the daemon.
  const auto has_old_value = [&](const Request& request) {
    const auto lease = leases_.find(request.lease);
    return lease != leases_.end() && lease->second.old_value;
  };
  const auto is_overdue = [&](Request& request) {
    if (request.deadline < patient_until_ && !has_old_value(request)) {
      request.deadline = patient_until_;
    }
    if (request.deadline <= now && extends && !std::exchange(request.was_extended, true)) {
      request.deadline = now + options().timeout();
    }
    if (request.deadline > now) earliest = std::min(earliest, request.deadline);
    return request.deadline <= now;
  };
  const auto time_out = [&](Request& request, Status status) {
    if (!link_.is_dialled() && dial_failure_) return conclude(request, *dial_failure_);
    if (!has_old_value(request)) handle().note_timeout();
    conclude(request, Outcome::failure(timed_out(status)));
  };
  // A request that was sent is kept until its reply comes, since that may grant a lease.
  for (auto& [number, request] : sent_) {
    if (request.is_reported || !is_overdue(request)) continue;
    time_out(request, request.may_resend ? Status::kUnavailable : Status::kOutcomeUnknown);
    std::string().swap(request.payload);
  }
  for (auto request = unsent_.begin(); request != unsent_.end();) {
    const auto current = request++;
    // A release never times out, or its lease would go on blocking other callers.
    if (current->record.op == Op::kRelease || !is_overdue(*current)) continue;
    Request overdue = take_unsent(current);
    time_out(overdue, Status::kUnavailable);
  }
  finish_syncs();
  syncs_.remove_if([&](Request& sync) {
    if (is_overdue(sync)) report(sync, Outcome::failure(posts_timed_out()));
    return sync.is_reported;
  });
  next_expiry_ = std::max(earliest, now + kExpiryPause);
}

// ---- Ending ----

void Session::conclude(Request& request, Outcome outcome) {
  if (request.lease != 0) return conclude_lease_step(request, std::move(outcome));
  if (request.is_post()) {
    unsettled_posts_.erase(request.post);
    if (request.is_reported && outcome.status != Status::kMiss) {
      post_failure_ = shm::more_severe(post_failure_, outcome.status);
    }
  }
  report(request, std::move(outcome));
}

void Session::report(Request& request, Outcome outcome) {
  if (request.is_reported) return;
  // A post's completion says only that it is queued.
  const Op op = request.is_post() ? Op::kPing : request.record.op;
  if (request.excerpt.find_integer != nullptr && outcome.status == Status::kOk) {
    outcome.integer = request.excerpt.find_integer(outcome.data, options().database);
  }
  results_.emplace_back(request.tag, op, request.excerpt.range, std::move(outcome));
  request.is_reported = true;
  --unreported_;
}

void Session::finish_syncs() {
  while (!syncs_.empty() &&
         (unsettled_posts_.empty() || *unsettled_posts_.begin() > syncs_.front().post)) {
    const Status status = explain_post_failure(std::exchange(post_failure_, Status::kOk));
    report(syncs_.front(), status == Status::kOk ? Outcome() : Outcome::failure(status));
    syncs_.pop_front();
  }
}

}  // namespace larder::client
