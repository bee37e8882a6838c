// What a client is told when an exchange has not been answered.
#pragma once

#include "daemon/upstream/link.hpp"

namespace larder::upstream {

// It owns its message, since the code that handles it may cause another failure meanwhile.
struct Failure {
  commands::Status status;
  std::string message;

  commands::Reply reply() const { return commands::failure(status, message); }
};

Failure failure_of(const Outcome& outcome, bool writes);
// The reply to a Redis command, in which the upstream's own errors keep their words.
Value reply_of(Outcome outcome, bool writes);

}  // namespace larder::upstream
