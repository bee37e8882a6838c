#include "daemon/upstream/sentinels.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "daemon/upstream/slots.hpp"

namespace larder::upstream {

int64_t time_of_half(std::vector<int64_t> times_us) {
  if (times_us.empty()) return 0;
  const auto middle = times_us.begin() + std::ssize(times_us) / 2;
  std::nth_element(times_us.begin(), middle, times_us.end());
  return *middle;
}

Sentinels::Sentinels(LinkContext& context, OnNews on_news)
    : context_(context), on_news_(std::move(on_news)) {
  for (const Endpoint& endpoint : context.settings.sentinels) sentinels_.push_back({endpoint});
}

void Sentinels::step(int64_t now_us) {
  for (Sentinel& sentinel : sentinels_) {
    if (now_us < sentinel.next_us) continue;
    sentinel.next_us = INT64_MAX;
    if (!sentinel.connection) dial(sentinel);
    sentinel.connection->send(
        {"SENTINEL", "get-master-addr-by-name", context_.settings.sentinel_master},
        [this, &sentinel, now_us](const Value& reply) {
          if (!is_lost(reply)) on_answer(sentinel, reply, now_us);
        });
  }
}

int64_t Sentinels::due_us() const {
  int64_t due_us = INT64_MAX;
  for (const Sentinel& sentinel : sentinels_) due_us = std::min(due_us, sentinel.next_us);
  return due_us;
}

void Sentinels::dial(Sentinel& sentinel) {
  sentinel.connection = Connection::open(
      context_, {.target = {.endpoint = sentinel.endpoint, .attempt = sentinel.failures},
                 .patience_us = context_.patience_us(),
                 .is_sentinel = true});
  sentinel.connection->on_failure = [this, &sentinel](const std::string& failure) {
    sentinel.connection = nullptr;
    sentinel.named.reset();
    sentinel.next_us = context_.now_us() + LinkContext::retry_pause_us(++sentinel.failures);
    choose_master();
    const bool is_news = std::exchange(sentinel.failure, failure) != failure;
    on_news_(is_news ? failure : "");
  };
}

void Sentinels::on_answer(Sentinel& sentinel, const Value& reply, int64_t asked_us) {
  const std::vector<Value>& parts = reply.elements;
  const std::optional<Endpoint> named =
      parts.size() == 2
          ? endpoint_of(parts[0].text, parse_integer(parts[1].text).value_or(0), sentinel.endpoint)
          : std::nullopt;
  if (!named) {
    return sentinel.connection->fail(
        reply.kind == Value::kError
            ? "it answered SENTINEL with " + describe_error(reply)
            : fmt::format("it knows no master named {}; check the name in the url",
                          quote(context_.settings.sentinel_master)));
  }
  if (sentinel.named && sentinel.named != named) sentinel.changed_us = context_.now_us();
  sentinel.named = named;
  sentinel.asked_us = asked_us;
  sentinel.next_us = asked_us + context_.probe_interval_us();
  sentinel.failures = 0;
  sentinel.failure.clear();
  choose_master();
  on_news_({});
}

// In a tie, the Sentinel whose answer changed most recently wins.
void Sentinels::choose_master() {
  const auto rank = [&](const Sentinel& each) {
    const auto votes =
        each.named ? std::ranges::count(sentinels_, each.named, &Sentinel::named) : 0;
    return std::tuple(votes, each.changed_us, each.named == master_);
  };
  const Sentinel& best = *std::ranges::max_element(sentinels_, {}, rank);
  if (best.named) master_ = best.named;
}

int64_t Sentinels::confirmed_us() const {
  std::vector<int64_t> times_us;
  times_us.reserve(sentinels_.size());
  for (const Sentinel& each : sentinels_) {
    times_us.push_back(each.named && each.named == master_ ? each.asked_us : 0);
  }
  return time_of_half(std::move(times_us));
}

}  // namespace larder::upstream
