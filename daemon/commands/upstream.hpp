// What commands need from the Valkey or Redis that a database holds copies from.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "daemon/commands/request.hpp"
#include "daemon/reply/value.hpp"

namespace larder::commands {

// In one request. An upstream answers nobody while it runs one, and silence makes copies stale.
inline constexpr size_t kMaxUpstreamKeys = size_t{1} << 16;
inline constexpr std::string_view kTooManyUpstreamKeys =
    "a database with an upstream takes at most 65,536 keys at once; split them";

// Each call answers exactly once, at once or later. Its arguments need last only until it returns.
class Upstream {
 public:
  using Done = std::function<void(const Reply&)>;

  virtual ~Upstream() = default;

  // Why the local copies may not be read; empty if they may.
  virtual std::string_view refusal() const = 0;
  // Gives the value and deadline of a key that has no local copy.
  virtual void fetch(const store::Key& key, Done done) = 0;
  // These two answer once the upstream has, and no stale copy of their keys is left.
  virtual void write(const Request& request, Done done) = 0;
  virtual void relay(Words command, Words keys, bool writes,
                     std::function<void(const reply::Value&)> done) = 0;
};

}  // namespace larder::commands
