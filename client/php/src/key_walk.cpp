#include "key_walk.hpp"

#include "bytes.hpp"
#include "cache.hpp"
#include "messages.hpp"
#include "patterns.hpp"
#include "session_store.hpp"

namespace larder_php {
namespace {

constexpr size_t kKeysPerStep = 1000;
// Its pattern must fit 1024 bytes, even if every byte needs a backslash.
constexpr size_t kMaxPrefixSize = 500;

// Whether all the keys under larder.prefix can be found. If not, it has warned. It also refuses a
// call that `clears` a transparent near cache with no prefix.
bool can_reach_keys(larder_client* client, bool clears) {
  if (worker().prefix->len > kMaxPrefixSize) {
    warn("keys cannot be found under a larder.prefix of over 500 bytes; shorten it");
    return false;
  }
  larder_upstream mode = LARDER_UPSTREAM_NONE;
  if (!cache::report(larder_upstream_mode(client, &mode))) return false;
  if (mode == LARDER_UPSTREAM_COPIES) {
    warn(
        "this database holds only copies of an upstream's keys, so they cannot all be found; set "
        "mode = \"transparent\" in its [[upstream]]");
    return false;
  }
  if (mode == LARDER_UPSTREAM_TRANSPARENT && clears && worker().prefix->len == 0) {
    warn("this would empty the upstream's database for every host and program; set larder.prefix");
    return false;
  }
  return true;
}

}  // namespace

String KeyWalk::next() {
  while (names_.empty()) {
    if (state_ == State::kDone || state_ == State::kFailed) return nullptr;
    const bool has_stepped = take_step();
    state_ = !has_stepped ? State::kFailed : cursor_ == 0 ? State::kDone : State::kUnderWay;
  }
  String name = string_of(names_.front());
  names_.pop_front();
  return name;
}

bool KeyWalk::take_step() {
  const Connection* connection = cache::connection();
  if (connection == nullptr) return false;
  if (state_ == State::kNew && !can_reach_keys(connection->client(), /*clears=*/false)) {
    return false;
  }
  const auto add_name = [](void* names, const void* bytes, size_t size) {
    const std::string_view key = view_of(bytes, size);
    if (key.starts_with(kSessionKeyPrefix) || !key.starts_with(view_of(worker().prefix))) return;
    static_cast<std::deque<std::string>*>(names)->emplace_back(key.substr(worker().prefix->len));
  };
  const String pattern = string_of(pattern_under(view_of(worker().prefix)));
  return cache::report(larder_scan(connection->client(), &cursor_, pattern->val, pattern->len,
                                   kKeysPerStep, add_name, &names_));
}

bool delete_each(const std::function<String()>& next_name) {
  const Connection* connection = cache::connection();
  if (connection == nullptr) return false;
  bool are_all_queued = true;
  // Posts, so that a near cache does not wait for its upstream once for each key.
  while (const String name = next_name()) {
    const Key key(view_of(worker().prefix), view_of(name));
    const larder_status status =
        larder_del_with(connection->client(), key.data(), key.size(), LARDER_POST, nullptr, 0);
    if (!cache::report(status)) are_all_queued = false;
  }
  return cache::report(larder_sync(connection->client())) && are_all_queued;
}

bool delete_all() {
  const Connection* connection = cache::connection();
  if (connection == nullptr || !can_reach_keys(connection->client(), /*clears=*/true)) return false;
  const String own = string_of(pattern_under(view_of(worker().prefix)));
  const String sessions = string_of(pattern_under(kSessionKeyPrefix));
  return cache::report(larder_del_matching(connection->client(), own->val, own->len, sessions->val,
                                           sessions->len, nullptr));
}

}  // namespace larder_php
