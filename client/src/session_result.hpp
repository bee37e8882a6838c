// How one of a session's requests ended, and the larder_completion that shows it.
#pragma once

#include <larder/session.h>

#include <memory>
#include <string>

#include "client/src/reply.hpp"
#include "client/src/sender.hpp"

namespace larder::client {

struct Outcome {
  // From a fail() that this thread has just called.
  static Outcome failure(Status status) { return {status, last_error()}; }

  Status status = Status::kOk;
  std::string data{};  // as the daemon sent it, or a failure's message
  int64_t integer = 0;
  int64_t deadline = shm::kNoDeadline;
};

class SessionResult {
 public:
  SessionResult(uint64_t tag, shm::Op op, Range range, Outcome outcome)
      : tag_(tag), op_(op), range_(range), outcome_(std::move(outcome)) {}

  // Call it once, and do not move this object afterwards: the completion points into it.
  const larder_completion& show() noexcept;

 private:
  // False if the data makes no sense.
  bool decode();

  uint64_t tag_;
  shm::Op op_;
  Range range_;
  Outcome outcome_;
  std::unique_ptr<WholeReply> reply_;
  larder_completion completion_{};
};

}  // namespace larder::client
