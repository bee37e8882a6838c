#include "daemon/resp/session.hpp"

#include "daemon/resp/call.hpp"
#include "daemon/resp/limits.hpp"

namespace larder::resp {
namespace {

// Then it is the turn of the other clients, linked ones included.
constexpr int64_t kTurnUs = 200;
constexpr int kQuickCommandsBetweenChecks = 16;
constexpr size_t kQuickReplySize = 16 << 10;

}  // namespace

bool Transaction::queue(const Command& command, Words request) {
  if (doomed) return true;
  words += request.size();
  for (const std::string_view word : request) bytes += word.size();
  if (words > kMaxArguments || bytes > kMaxRequestSize) {
    *this = {.open = true, .doomed = true, .commands = {}};
    return false;
  }
  commands.push_back({&command, {request.begin(), request.end()}});
  return true;
}

Session::Session(Hub& hub)
    : id(++hub.last_id),
      authenticated(hub.settings.requirepass.empty()),
      hub_(hub),
      commands_(hub.commands),
      progress_(hub.commands.engine()),
      created_ms_(hub.commands.engine().clock().unix_ms()),
      last_active_ms_(created_ms_) {
  hub.sessions[id] = this;
  output_.owner_of = messages_.owner_of = [&commands = hub.commands](std::string_view bytes) {
    return commands.owner_of(bytes);
  };
  set_name({});
}

Session::~Session() {
  hub_.watches.unwatch(watcher);
  hub_.channels.unsubscribe_all(*this);
  hub_.sessions.erase(id);
}

// ---- Requests ----

void Session::receive(std::string_view bytes) {
  if (closing_) return;
  if (is_backed_up() && parser_.pending() > kMaxRequestSize) {
    return drop("it sent 160 MiB of requests without reading its replies");
  }
  if (!trusted() && unsent() > kMaxStrangerUnsent) {
    return drop("it sent requests before AUTH without reading its replies");
  }
  parser_.feed(bytes);
  starved_ = false;
}

void Session::work() {
  if (!can_work()) return;
  commands::Engine& engine = hub_.commands.engine();
  engine.begin_batch();
  account_->take_turn();
  last_active_ms_ = engine.keyspace().now();
  const store::Budget budget(engine.clock(), kTurnUs);
  const size_t start = output_.end();
  working_ = true;
  for (int count = 1; can_work(); ++count) {
    run_next();
    // Reading the clock would be a fair part of a quick command's cost.
    const bool was_quick = last_command != nullptr && last_command->has(Command::kQuick) &&
                           output_.reply_size() < kQuickReplySize;
    if (job_ || progress_.under_way()) break;
    if ((!was_quick || count % kQuickCommandsBetweenChecks == 0) && budget.spent()) break;
  }
  working_ = false;
  hold_from(start);
}

void Session::run_next() {
  output_.begin_reply();
  if (job_) {
    if (job_(output_)) job_ = nullptr;
    return finish_reply();
  }
  if (progress_.under_way()) return run_request();
  switch (parser_.next(trusted())) {
    case Parser::Outcome::kIncomplete: starved_ = true; break;
    case Parser::Outcome::kMalformed:
      output_.error("ERR Protocol error: " + parser_.problem());
      close_after_reply();
      break;
    case Parser::Outcome::kRequest:
      muted_ = replies_ != Replies::kOn;
      if (replies_ == Replies::kSkipNext) replies_ = Replies::kOn;
      if (parser_.request_is_long()) progress_.set_input(parser_.give_up_request());
      run_request();
  }
}

void Session::run_request() {
  const Words words = parser_.request();
  const bool finished = hub_.commands.run_slice(progress_, [&] {
    progress_.under_way() ? execute(*this, *last_command, words) : dispatch(*this, words);
  });
  if (!finished) output_.cancel_reply();
  finish_reply();
}

void Session::finish_reply() {
  muted_ ? output_.cancel_reply() : output_.end_reply();
  if (messages_.unsent() == 0) return;
  output_.begin_reply();
  output_.splice(messages_);
}

void Session::continue_with(Job job) {
  if (!transaction.for_reads) {
    job_ = std::move(job);
    return;
  }
  while (!job(output_)) {
    if (!transaction.for_reads->spent()) continue;
    job_bytes = 0;
    return output_.error(kReadsCutShort);
  }
}

void Session::complete(const commands::Reply& reply) {
  const ReplyWriter write_reply = std::exchange(awaited_, nullptr);
  if (working_) return write_reply(output_, reply);
  output_.begin_reply();
  write_reply(output_, reply);
  finish_reply();
  wake();
}

void Session::deliver(std::initializer_list<std::string_view> message) {
  if (closing_) return;
  if (unsent() + messages_.unsent() >= kMaxUnsent) {
    return drop("it fell 32 MiB behind with its subscriptions");
  }
  messages_.resp3 = output_.resp3;
  Output& out = working_ ? messages_ : output_;
  out.begin_reply();
  out.push(message.size());
  for (const std::string_view word : message) out.bulk(word);
  if (!working_) wake();
}

// ---- Replies ----

bool Session::is_backed_up() const { return unsent() >= kMaxUnsent; }

std::string_view Session::sendable() const {
  return output_.next_unsent(holds_.empty() ? output_.end() : holds_.front().offset);
}

void Session::hold_from(size_t offset) {
  const uint64_t ticket = hub_.commands.durability().ticket();
  if (ticket != 0 && (holds_.empty() || holds_.back().ticket < ticket)) {
    holds_.push_back({ticket, offset});
  }
}

void Session::release_replies() {
  using Fate = commands::Durability::Fate;
  for (; !holds_.empty(); holds_.pop_front()) {
    const Fate fate = hub_.commands.durability().fate(holds_.front().ticket);
    if (fate == Fate::kPending) return;
    if (fate == Fate::kDurable) continue;
    // Any of the replies held may promise what the disk does not have.
    output_.truncate(holds_.front().offset);
    output_.error(fmt::format("MISCONF {}", commands::Durability::kLostMessage));
    holds_.clear();
    return close_after_reply();
  }
}

// ---- State ----

bool Session::trusted() const { return authenticated || hub_.settings.requirepass.empty(); }

void Session::set_name(std::string_view name) {
  name_ = name;
  account_.emplace(hub_.commands.accounts(), name.empty() ? "(redis)" : name).take_turn();
}

void Session::set_replies(Replies replies) {
  if (replies != Replies::kSkipNext || replies_ != Replies::kOff) replies_ = replies;
  muted_ = replies != Replies::kOn;
}

void Session::end_transaction() {
  transaction = {};
  hub_.watches.unwatch(watcher);
}

void Session::reset() {
  end_transaction();
  hub_.channels.unsubscribe_all(*this);
  set_replies(Replies::kOn);
  output_.resp3 = false;
  database = 0;
  authenticated = hub_.settings.requirepass.empty();
  set_name({});
}

void Session::drop(const char* reason) {
  dropped_ = reason;
  closing_ = true;
  if (!working_) wake();
}

size_t Session::memory() const {
  return parser_.memory() + output_.memory() + messages_.memory() + progress_.memory() +
         transaction.bytes + transaction.words * 2 * sizeof(std::string) + watcher.bytes +
         subscription_bytes() + job_bytes;
}

void Session::release_spare_memory() {
  if (!progress_.under_way()) parser_.release_spare_memory();
  output_.release_spare_memory();
  messages_.release_spare_memory();
}

std::string Session::describe() const {
  const int64_t now = hub_.commands.engine().keyspace().now();
  std::string flags = subscription_count() != 0 ? "P" : "";
  if (transaction.open) flags += 'x';
  return fmt::format(
      "id={} {} name={} age={} idle={} flags={} db={} sub={} psub={} ssub={} multi={} qbuf={} "
      "omem={} tot-mem={} cmd={} user=default resp={} lib-name={} lib-ver={}\n",
      id, describe_socket(), name_, (now - created_ms_) / 1000, (now - last_active_ms_) / 1000,
      flags.empty() ? "N" : flags, database, subscriptions(kChannel).size(),
      subscriptions(kPattern).size(), subscriptions(kShard).size(),
      transaction.open ? std::ssize(transaction.commands) : -1, parser_.pending(), unsent(),
      memory(), last_command != nullptr ? last_command->name : "NULL", output_.resp3 ? 3 : 2,
      library_name, library_version);
}

}  // namespace larder::resp
