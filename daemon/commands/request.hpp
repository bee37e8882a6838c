// What a front asks of the commands, and what it gets back.
#pragma once

#include <memory>
#include <string_view>

#include "daemon/store/change.hpp"
#include "shm/operations.hpp"

namespace larder::commands {

using shm::Op;
using shm::Status;

// The fields mean what shm/records.hpp says for each Op. None of them has been checked.
struct Request {
  Op op{};
  uint8_t flags = 0;
  store::Key key{};
  std::string_view value{};
  std::string_view extra{};
  int64_t time = shm::kNoDeadline;
  int64_t amount = 0;
};

// The request has changed nothing, and must be run again; see progress.hpp. No client is told this.
inline constexpr Status kUnfinished{UINT32_MAX};

struct Reply {
  Status status = Status::kOk;
  int64_t integer = 0;  // for kBufferTooSmall, the size needed
  int64_t deadline = shm::kNoDeadline;
  std::string_view data{};  // a value, a list, or a failure's message; valid until the next command
};

inline Reply failure(Status status, std::string_view message) {
  return {.status = status, .data = message};
}

// Calls visit(key, value, time) for each write of a kSetMany. False if it is malformed.
template <class Visit>
bool for_each_write(std::string_view batch, Visit visit) {
  for (size_t count = 0; !batch.empty(); ++count) {
    shm::BatchEntry entry{};
    if (batch.size() < sizeof entry || count == shm::kMaxBatchKeys) return false;
    batch.remove_prefix(batch.copy(reinterpret_cast<char*>(&entry), sizeof entry));
    const size_t size = size_t{entry.key_size} + entry.value_size;
    if (batch.size() < size) return false;
    visit(batch.substr(0, entry.key_size), batch.substr(entry.key_size, entry.value_size),
          entry.time);
    batch.remove_prefix(size);
  }
  return true;
}

// Where a reply goes: at once, or later. Whoever defers one holds it weakly, since the client may
// leave, and the connection starts no other request meanwhile.
class Completion : public std::enable_shared_from_this<Completion> {
 public:
  virtual ~Completion() = default;
  virtual void complete(const Reply& reply) = 0;
};

}  // namespace larder::commands
