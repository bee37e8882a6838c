// KEYS, SCAN and RANDOMKEY, which run in slices between other clients' requests.
#include <cstdlib>
#include <deque>
#include <utility>

#include "daemon/commands/call.hpp"

namespace larder::commands {
namespace {

// Gathers keys, since their number has to be sent before them.
class KeyWalk final : public Job {
 public:
  struct Terms {
    std::string_view pattern;
    bool gives_cursor = false;
    uint32_t cursor = 0;
    int64_t effort = INT64_MAX;
  };

  KeyWalk(const Call& call, const Terms& terms)
      : operations_(call.operations),
        database_(call.client.database),
        glob_(terms.pattern),
        gives_cursor_(terms.gives_cursor),
        cursor_(terms.cursor),
        effort_(terms.effort) {}

  bool step(reply::Writer& out) override {
    if (!is_replying_) {
      cursor_ = operations_.walk(database_, cursor_, glob_, effort_,
                                 [&](std::string_view key, const Entry&) { add(key); });
      if (reply_size_ > reply::kMaxSize) {
        out.error(reply::kTooLarge);
        return true;
      }
      if (cursor_ != 0 && effort_ > 0 && (!gives_cursor_ || reply_size_ <= kMaxScanReply)) {
        return false;
      }
      begin_reply(out);
    }
    if (blocks_.empty()) return true;
    std::string_view keys = blocks_.front();
    while (const auto key = take_from_list(keys)) out.bulk(*key);
    blocks_.pop_front();
    return blocks_.empty();
  }
  size_t memory() const override { return blocks_.size() * kBlockSize; }
  bool is_replying() const override { return is_replying_; }

 private:
  static constexpr size_t kMaxScanReply = 16 << 20;
  // One turn writes one block.
  static constexpr size_t kBlockSize = 128 << 10;
  // The most that any writer adds to a key.
  static constexpr size_t kFraming = 10;

  void add(std::string_view key) {
    if (blocks_.empty() || blocks_.back().size() >= kBlockSize) blocks_.emplace_back();
    add_to_list(blocks_.back(), key);
    ++count_;
    reply_size_ += key.size() + kFraming;
  }

  void begin_reply(reply::Writer& out) {
    is_replying_ = true;
    if (gives_cursor_) {
      out.array(2);
      out.bulk(std::to_string(cursor_));
    }
    out.array(count_);
  }

  Operations& operations_;
  const int database_;
  const Glob glob_;
  const bool gives_cursor_;
  uint32_t cursor_;
  int64_t effort_;
  std::deque<std::string> blocks_;
  size_t count_ = 0;
  size_t reply_size_ = 0;
  bool is_replying_ = false;
};

class RandomKey final : public Job {
 public:
  explicit RandomKey(const Call& call)
      : operations_(call.operations), database_(call.client.database) {}

  bool step(reply::Writer& out) override {
    const std::optional<Reply> reply = operations_.random_key(database_);
    if (reply) reply->status == Status::kOk ? out.bulk(reply->data) : out.null();
    return reply.has_value();
  }

 private:
  Operations& operations_;
  const int database_;
};

void walk(Call& call, const KeyWalk::Terms& terms) {
  if (terms.pattern.size() > kMaxPatternSize) return call.error(kPatternTooLong);
  call.continue_with(std::make_unique<KeyWalk>(call, terms));
}

// As lenient as Redis: a sign is allowed, and an empty word is zero.
std::optional<uint64_t> parse_cursor(std::string_view word) {
  const std::string text(excerpt(word));
  char* end = nullptr;
  errno = 0;
  const uint64_t cursor = std::strtoull(text.c_str(), &end, 10);
  if (errno != 0 || std::cmp_not_equal(end - text.c_str(), word.size()) || text.starts_with(' '))
    return std::nullopt;
  return cursor;
}

void scan(Call& call) {
  const auto cursor = parse_cursor(call[1]);
  if (!cursor) return call.error("invalid cursor");
  std::string_view pattern = "*";
  std::optional<int64_t> count = 10;
  bool wants_strings = true;
  for (size_t i = 2; i < call.size(); i += 2) {
    if (i + 1 == call.size()) return call.syntax_error();
    if (call.is(i, "match")) {
      pattern = call[i + 1];
    } else if (call.is(i, "type")) {
      wants_strings = call.is(i + 1, "string");
    } else if (!call.is(i, "count")) {
      return call.syntax_error();
    } else if (count = call.integer(i + 1); !count || *count < 1) {
      if (count) call.syntax_error();
      return;
    }
  }
  // Clients take COUNT at its word, so a large one is worth several turns.
  if (wants_strings) {
    return walk(call, {pattern, /*gives_cursor=*/true, static_cast<uint32_t>(*cursor), *count});
  }
  call.out.array(2);
  call.out.bulk("0");
  call.out.array(0);
}

using enum Command::Flag;

constexpr Command kWalkCommands[] = {
    {"keys", 2, [](Call& call) { walk(call, {call[1]}); }, kReads},
    {"scan", -2, scan, kReads},
    {"randomkey", 1, [](Call& c) { c.continue_with(std::make_unique<RandomKey>(c)); }, kReads},
};

}  // namespace

Family walk_commands() { return kWalkCommands; }

}  // namespace larder::commands
