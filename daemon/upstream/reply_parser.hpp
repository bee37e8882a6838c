// Turns a server's bytes, cut anywhere, into replies: RESP2 or RESP3. It looks at each byte once.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/reply/value.hpp"

namespace larder::upstream {

using reply::Value;

inline constexpr std::string_view kSkippedReply =
    "ERR the command ran, but its reply is larger than 256 MiB, or has too many elements or "
    "levels; "
    "ask for less at a time";

// A reply that is past a limit is read to its end and thrown away, and an error takes its place. So
// the replies behind it, which may be other clients', are unharmed.
class ReplyParser {
 public:
  enum class Outcome { kReply, kIncomplete, kMalformed };

  struct Limits {
    size_t string = reply::kMaxSize;
    size_t memory = size_t{512} << 20;  // of one reply, with about 70 bytes for each element
    size_t shared_memory = size_t{1} << 30;
    size_t exempt_memory = size_t{1} << 20;  // a reply this small ignores the shared limit
    size_t depth = 1024;
  };

  // `shared_memory` counts what the unfinished replies of several parsers hold.
  explicit ReplyParser(size_t& shared_memory) : ReplyParser(shared_memory, {}) {}
  ReplyParser(size_t& shared_memory, Limits limits)
      : shared_memory_(shared_memory), limits_(limits) {}
  ReplyParser(const ReplyParser&) = delete;
  ReplyParser& operator=(const ReplyParser&) = delete;
  ~ReplyParser() { shared_memory_ -= memory_; }

  // Takes bytes off `input` as far as the end of a reply. After kMalformed the stream is useless.
  Outcome next(std::string_view& input, Value& reply);

 private:
  struct Open {
    Value aggregate;
    uint64_t lacking;
    bool is_attribute;
  };

  Outcome take_line(std::string_view& input, Value& reply);
  Outcome take_string(std::string_view& input, Value& reply);
  Outcome on_line(char marker, Value& reply);
  Outcome open(Value::Kind kind, uint64_t elements, bool is_attribute, Value& reply);
  Outcome add(Value value, Value& reply);
  // False if the reply is being thrown away, from now or from before.
  bool charge(size_t bytes);
  void begin_skipping();

  size_t& shared_memory_;
  const Limits limits_;
  size_t memory_ = 0;
  char marker_ = 0;  // of the line under way
  std::string line_;
  Value string_;
  uint64_t string_lacks_ = 0;  // bytes still to come, with the line end
  std::vector<Open> open_;
  std::optional<uint64_t> to_skip_;  // values left to skip, with the current one
  bool is_push_ = false;
};

}  // namespace larder::upstream
