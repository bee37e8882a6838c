// What a front asks of the commands, and what it gets back.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "daemon/reply/value.hpp"
#include "daemon/store/change.hpp"
#include "shm/operations.hpp"

namespace larder::commands {

using shm::Op;
using shm::Status;

struct Command;
class Completion;

inline constexpr std::string_view kCannotSave =
    "persistence is none; set it to snapshot or journal, and restart larderd";
inline constexpr std::string_view kKeyTooLong = "the key is longer than 64 KiB; use a hash of it";
inline constexpr std::string_view kPatternTooLong =
    "the pattern is longer than 1024 bytes; shorten it";
inline constexpr std::string_view kInvalidTime =
    "a TTL must be above zero and end within 64 bits; use LARDER_NO_TTL for none";
inline constexpr std::string_view kUnknownRequest =
    "this daemon does not know the request; upgrade larderd";
inline constexpr std::string_view kWrongType =
    "WRONGTYPE Operation against a key holding the wrong kind of value";
inline constexpr std::string_view kMalformedBatch = "the batch is malformed";
inline constexpr std::string_view kStaysWithUpstream =
    "keys cannot pass into or out of a database that has an upstream; use GET and SET";
inline constexpr std::string_view kNoUpstreamTransactions =
    "a database with an upstream takes no MULTI or WATCH, and no scripts; send plain commands, or "
    "set mode = \"transparent\"";
inline constexpr std::string_view kNoMixedTransactions =
    "a transaction, a watch or a script cannot span an upstream and another database; select one "
    "before it begins";
inline constexpr std::string_view kNoUpstreamCollections =
    "a database with an upstream has only strings; use another database, or set mode = "
    "\"transparent\"";
inline constexpr std::string_view kNoCollectionRead =
    "WITHDEADLINE takes a whole command that reads one collection";

// The fields mean what shm/records.hpp says for each Op. None of them has been checked.
struct Request {
  Op op{};
  uint8_t flags = 0;
  store::Key key{};
  std::string_view value{};
  std::string_view extra{};
  int64_t time = shm::kNoDeadline;
  int64_t amount = 0;
  Words words{};                     // for Op::kCommand; never empty
  const Command* command = nullptr;  // the command that `words` name, once it is looked up
  // For a record whose client goes on with other requests meanwhile: where to send a reply that has
  // to wait for an upstream or a lease. Any other reply still goes to the client.
  Completion* reply_to = nullptr;
};

// The request has changed nothing, and must be run again; see progress.hpp. No client is told this.
inline constexpr Status kUnfinished{UINT32_MAX};

struct Reply {
  Status status = Status::kOk;
  // For kBufferTooSmall, the size needed. For kOutOfMemory, 1 if [[database]] tables set the limit.
  int64_t integer = 0;
  int64_t deadline = shm::kNoDeadline;
  std::string_view data{};  // a value, a list, or a failure's message; valid until the next command
};

inline Reply failure(Status status, std::string_view message) {
  return {.status = status, .data = message};
}

inline Reply wrong_type() { return failure(Status::kWrongType, kWrongType); }

// The reply to an EXEC that this error has kept from running.
inline std::string exec_abort(std::string_view error) {
  if (error.starts_with("ERR ")) error.remove_prefix(4);
  return std::string("EXECABORT Transaction discarded because of: ").append(error);
}

using OnValue = std::function<void(reply::Value)>;

// An error as a command's late reply. It carries the status that a linked client is to get, since
// "ERR" does not say whether the command may have been applied.
inline reply::Value error_reply(Status status, std::string_view error) {
  return {reply::Value::kError, static_cast<int64_t>(status), std::string(error)};
}

// kCommandFailed if the error carries none.
inline Status status_in(const reply::Value& error) {
  return error.integer != 0 ? static_cast<Status>(error.integer) : Status::kCommandFailed;
}

inline bool is_answer(const Reply& reply) {
  return reply.status == Status::kOk || reply.status == Status::kMiss;
}

inline void add_to_list(std::string& list, std::string_view text) {
  const auto size = static_cast<shm::ListedSize>(text.size());
  list.append(reinterpret_cast<const char*>(&size), sizeof size).append(text);
}

// Nothing at the end of the list, or if the rest is malformed.
inline std::optional<std::string_view> take_from_list(std::string_view& list) {
  shm::ListedSize size = 0;
  list.copy(reinterpret_cast<char*>(&size), sizeof size);
  if (list.size() < sizeof size + size) return std::nullopt;
  const std::string_view text = list.substr(sizeof size, size);
  list.remove_prefix(sizeof size + size);
  return text;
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

// Where a reply goes, at once or later. Code that defers a reply must hold this by a weak pointer,
// since the client may leave. The client starts no other request meanwhile.
class Completion : public std::enable_shared_from_this<Completion> {
 public:
  virtual ~Completion() = default;
  virtual void complete(const Reply& reply) = 0;
};

inline Completion& completion_of(const Request& request, Completion& client) {
  return request.reply_to != nullptr ? *request.reply_to : client;
}

}  // namespace larder::commands
