#include "daemon/resp/session.hpp"

#include <fmt/format.h>

#include "daemon/resp/hub.hpp"
#include "daemon/resp/limits.hpp"

namespace larder::resp {
namespace {

// How long one client's turn lasts before the other clients, linked ones included, get theirs.
constexpr int64_t kTurnUs = 200;
constexpr int kQuickCommandsBetweenChecks = 16;
constexpr size_t kQuickReplySize = 16 << 10;

// The account of the clients that have given no name.
constexpr std::string_view kUnnamed = "(redis)";

}  // namespace

bool CommandQueue::add(const Command& command, Words request) {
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
    : Client(hub.commands, output_, kUnnamed),
      id(++hub.last_id),
      authenticated(hub.commands.settings().requirepass.empty()),
      hub_(hub),
      created_ms_(hub.commands.engine().clock().unix_ms()),
      last_active_ms_(created_ms_) {
  hub.sessions[id] = this;
  output_.owner_of = messages_.owner_of = [&commands = hub.commands](std::string_view bytes) {
    return commands.owner_of(bytes);
  };
  output_.on_error = [this](std::string_view error) { count_error(error); };
}

Session::~Session() {
  hub_.watches.unwatch(watcher);
  hub_.tracking.stop(*this);
  hub_.commands.channels().unsubscribe_all(*this);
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
  if (held_) parser_.keep_request();
  parser_.feed(bytes);
  starved_ = false;
}

void Session::work() {
  if (!can_work()) return;
  commands::Engine& engine = hub_.commands.engine();
  engine.begin_batch();
  if (has_paused_replies()) [[unlikely]] {
    pass_on_replies();
  }
  account().take_turn();
  last_active_ms_ = engine.keyspace().now();
  const store::Budget budget(engine.clock(), kTurnUs);
  const size_t start = output_.position();
  working_ = true;
  for (int count = 1; can_run(); ++count) {
    run_next();
    // Reading the clock would be a fair part of a quick command's cost.
    const bool was_quick = last_command != nullptr && last_command->is_quick(parser_.request()) &&
                           output_.reply_size() < kQuickReplySize;
    if (progress().under_way()) break;
    if ((!was_quick || count % kQuickCommandsBetweenChecks == 0) && budget.spent()) break;
  }
  working_ = false;
  hold_from(start);
}

void Session::run_next() {
  output_.begin_reply();
  if (progress().under_way()) return run_request();
  const Parser::Outcome outcome =
      held_ ? *std::exchange(held_, std::nullopt) : parser_.next(trusted());
  if (awaits_reply() && outcome != Parser::Outcome::kIncomplete) [[unlikely]] {
    if (outcome == Parser::Outcome::kMalformed || !may_follow()) {
      held_ = outcome;
      return;
    }
  }
  switch (outcome) {
    case Parser::Outcome::kIncomplete: starved_ = true; break;
    case Parser::Outcome::kMalformed:
      output_.error("ERR Protocol error: " + parser_.problem());
      close_after_reply();
      break;
    case Parser::Outcome::kRequest:
      muted_ = replies_ != Replies::kOn;
      if (replies_ == Replies::kSkipNext) replies_ = Replies::kOn;
      if (parser_.request_is_long()) progress().set_input(parser_.give_up_request());
      run_request();
  }
}

// A request whose reply is muted, or may be followed by invalidations, must be the
// only request under way.
bool Session::may_follow() {
  return !muted_ && replies_ == Replies::kOn && !tracks_reads &&
         hub_.commands.may_follow(*this, {.op = shm::Op::kCommand, .words = parser_.request()});
}

void Session::run_request() {
  const bool finished =
      hub_.commands.execute(*this, {.op = shm::Op::kCommand, .words = parser_.request()});
  if (tracks_reads && finished) Tracking::on_request_finished(*this);
  finish_reply();
}

void Session::on_read(const Command& command, Words words) {
  hub_.tracking.on_read(*this, command, words);
}

void Session::finish_reply() {
  muted_ ? output_.cancel_reply() : output_.end_reply();
  if (messages_.unsent() == 0 || progress().is_replying()) return;
  output_.begin_reply();
  output_.splice(messages_);
}

// ---- Checks, in Redis's order ----

std::string Session::objection(const Command& command) const {
  if (!trusted() && !command.has(Command::kBeforeAuth)) return "NOAUTH Authentication required.";
  if (multi.open && command.has(Command::kNotInMulti)) {
    return "ERR Command not allowed inside a transaction";
  }
  if (only_listens() && !command.has(Command::kWhileSubscribed)) {
    return fmt::format(
        "ERR Can't execute '{}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are "
        "allowed in this context",
        command.name);
  }
  return multi.open ? objection_in_transaction(*this, command) : std::string();
}

void Session::reject(const Command* command, std::string_view error) {
  last_command = command;
  const std::string_view name = parser_.request()[0];
  // A web page can make a browser send a request, whose body would be taken for commands.
  if (equals_lower(name, "post") || equals_lower(name, "host:")) return drop("it spoke HTTP");
  if (command != nullptr && command->name == "exec") {
    end_multi();
    return output_.error(commands::exec_abort(error));
  }
  multi.doomed |= multi.open;
  output_.error(error);
}

bool Session::queue(const Command& command, Words words) {
  if (!multi.open || command.has(Command::kNeverQueued)) return false;
  // Follow each queued SELECT, so that a transaction that would reach an upstream
  // can be refused whole.
  if (command.name == "select") {
    const int64_t number = parse_integer(words[1]).value_or(-1);
    if (number >= 0 && number < shm::kDatabases) multi.database = static_cast<int>(number);
  }
  if (multi.add(command, words)) {
    output_.status("QUEUED");
  } else {
    reject(&command, "ERR the transaction is past 1,048,576 words or 160 MiB; split it");
  }
  return true;
}

// ---- What comes later ----

void Session::on_late_reply(reply::Value reply) {
  if (dropped_ != nullptr) return;
  if (working_) return std::move(reply).write_to(output_);
  output_.begin_reply();
  std::move(reply).write_to(output_);
  finish_reply();
  if (tracks_reads) Tracking::on_late_reply_written(*this);
  if (is_backed_up()) pause_upstreams(true);
  wake();
}

void Session::save() {
  saved_ = defer_reply();
  hub_.commands.durability().save(weak_from_this());
}

void Session::complete(const commands::Reply& saved) {
  using reply::Value;
  saved_(saved.status == shm::Status::kOk
             ? Value{Value::kStatus, 0, "OK"}
             : Value{Value::kError, 0, fmt::format("ERR {}", saved.data)});
}

Output& Session::begin_message() {
  messages_.resp3 = output_.resp3;
  Output& out = is_replying() ? messages_ : output_;
  out.begin_reply();
  return out;
}

bool Session::keeps_up_with_messages() {
  if (!closing_ && unsent() + messages_.unsent() >= kMaxUnsent) {
    drop("it fell 32 MiB behind with its subscriptions");
  }
  return !closing_;
}

void Session::on_upstream_push(reply::Value&& push) {
  if (!keeps_up_with_messages()) return;
  std::move(push).write_to(begin_message());
  wake();
}

void Session::on_upstream_lost() { drop("the upstream has lost its watches or subscriptions"); }

void Session::deliver(Words message) {
  if (!keeps_up_with_messages()) return;
  Output& out = begin_message();
  out.push_message(message.size());
  for (const std::string_view word : message) out.bulk(word);
  if (!working_) wake();
}

void Session::invalidate(std::optional<std::string_view> key) {
  if (closing_) return;
  // Replies do not count, so that a client is not dropped for having asked for a long value.
  unsent_invalidations_ = std::min(unsent_invalidations_, unsent() + messages_.unsent());
  if (unsent_invalidations_ >= kMaxUnsent) {
    return drop("it fell 32 MiB behind with its invalidations");
  }
  Output& out = begin_message();
  out.push_message(2);
  out.bulk("invalidate");
  key ? out.bulks(std::array{*key}) : out.null();
  unsent_invalidations_ += out.reply_size();
  if (!working_) wake();
}

// ---- Replies ----

bool Session::is_backed_up() const { return unsent() >= kMaxUnsent; }

void Session::mark_sent(size_t size) {
  output_.mark_sent(size);
  if (!is_backed_up()) pause_upstreams(false);
}

std::string_view Session::sendable() const {
  return output_.next_unsent(holds_.empty() ? output_.position() : holds_.front().offset);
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

bool Session::trusted() const {
  return authenticated || hub_.commands.settings().requirepass.empty();
}

void Session::set_name(std::string_view name) {
  name_ = name;
  set_account(name.empty() ? kUnnamed : name);
}

void Session::set_replies(Replies replies) {
  if (replies != Replies::kSkipNext || replies_ != Replies::kOff) replies_ = replies;
  muted_ = replies != Replies::kOn;
}

void Session::unwatch() {
  hub_.watches.unwatch(watcher);
  if (watches_through != nullptr) std::exchange(watches_through, nullptr)->unwatch();
}

void Session::end_multi() {
  multi = {};
  unwatch();
}

void Session::reset() {
  end_multi();
  hub_.commands.channels().unsubscribe_all(*this);
  subscribes_through = nullptr;
  forwarders.clear();
  hub_.tracking.stop(*this);
  no_evict = false;
  counts_accesses = true;
  set_replies(Replies::kOn);
  output_.resp3 = false;
  database = 0;
  authenticated = hub_.commands.settings().requirepass.empty();
  set_name({});
}

void Session::drop(const char* reason) {
  dropped_ = reason;
  closing_ = true;
  if (!working_) wake();
}

size_t Session::memory() const {
  return parser_.memory() + output_.memory() + messages_.memory() + progress().memory() +
         multi.memory() + watcher.bytes + tracker.memory() + subscription_bytes();
}

void Session::release_spare_memory() {
  if (!progress().under_way() && !held_) parser_.release_spare_memory();
  output_.release_spare_memory();
  messages_.release_spare_memory();
}

int64_t Session::age_in_seconds() const {
  return (hub_.commands.engine().keyspace().now() - created_ms_) / 1000;
}

}  // namespace larder::resp
