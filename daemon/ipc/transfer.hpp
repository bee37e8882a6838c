#pragma once

#include <cstdint>
#include <string>

#include "base/long_bytes.hpp"

namespace larder::ipc {

// All payloads and replies too long for a channel share this much of the daemon's private memory.
// None starts while it is used up, so it is exceeded by one at most.
inline constexpr uint64_t kTransferBudget = uint64_t{256} << 20;
// A transfer is given up if its client has done nothing for the first of these times, or for the
// second while other clients wait for the budget.
inline constexpr int64_t kTransferTimeoutUs = 10'000'000;
inline constexpr int64_t kContendedTransferTimeoutUs = 200'000;

// A long payload coming in, or a long reply going out, counted against the budget while it lives.
class Transfer {
 public:
  Transfer(uint64_t& budget_used, uint64_t request_number, uint64_t total)
      : number(request_number), size(total), budget_used_(budget_used) {
    budget_used_ += size;
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() { budget_used_ -= size; }

  const uint64_t number;
  const uint64_t size;
  std::string payload;  // as much as has come
  SharedBytes reply;

 private:
  uint64_t& budget_used_;
};

}  // namespace larder::ipc
