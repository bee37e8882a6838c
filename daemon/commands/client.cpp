#include "daemon/commands/client.hpp"

#include "daemon/commands/commands.hpp"

namespace larder::commands {

Client::Client(Commands& commands, reply::Buffer& out, std::string_view account_name)
    : out_(out),
      statistics_(commands.statistics()),
      journal_(commands.durability().journal_progress()),
      account_(std::in_place, statistics_.accounts(), account_name),
      progress_(commands.engine()) {}

void Client::set_account(std::string_view name) {
  account_.emplace(statistics_.accounts(), name).take_turn();
}

OnValue Client::defer_reply() {
  deferred_queue_.emplace_back();
  ++awaited_;
  return [this, weak = weak_from_this(), number = ++deferred_](reply::Value reply) {
    const auto alive = weak.lock();
    if (!alive) return;
    deferred_queue_[awaited_ - 1 - (deferred_ - number)].reply = std::move(reply);
    pass_on_replies();
  };
}

void Client::start_in_turn(std::function<void()> start) {
  awaited_ == 1 ? start() : void(deferred_queue_.back().start = std::move(start));
}

void Client::pass_on_replies() {
  // Guard against re-entry: a `start` function called below may produce its reply at once.
  if (std::exchange(is_passing_on_, true)) return;
  has_paused_replies_ = false;
  for (const size_t end = out_.position() + kLongBytes; awaited_ != 0;) {
    Deferred& first = deferred_queue_.front();
    has_paused_replies_ = first.start && (out_.position() > end || !takes_replies());
    if (has_paused_replies_) break;
    if (first.start) std::exchange(first.start, nullptr)();
    if (!first.reply) break;
    reply::Value next = std::move(*first.reply);
    deferred_queue_.pop_front();
    --awaited_;
    on_late_reply(std::move(next));
  }
  is_passing_on_ = false;
}

void Client::pause_upstreams(bool pauses) {
  // Pausing is repeated, since a connection may have been opened meanwhile.
  if (!pauses && !has_paused_upstreams_) return;
  has_paused_upstreams_ = pauses;
  for (const auto& [upstream, forwarder] : forwarders) forwarder->pause(pauses);
}

void Client::end_input() {
  for (const auto& [upstream, forwarder] : forwarders) forwarder->end_input();
}

}  // namespace larder::commands
