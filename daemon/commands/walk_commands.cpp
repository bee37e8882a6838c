// The commands that walk a database in slices, between other clients' requests, and those that scan
// the members of one collection.
#include <cstdlib>
#include <deque>
#include <utility>

#include "daemon/commands/delete_matching.hpp"
#include "daemon/commands/member_replies.hpp"
#include "daemon/lua/number_text.hpp"

namespace larder::commands {
namespace {

// A scan stops early once it has this much, whatever COUNT says.
constexpr size_t kMaxScanReply = 16 << 20;

// Gathers keys, since their number has to be sent before them.
class KeyWalk final : public Job {
 public:
  struct Terms {
    std::string_view pattern;
    bool gives_cursor = false;
    uint32_t cursor = 0;
    int64_t effort = INT64_MAX;
    std::optional<std::string_view> type{};
  };

  KeyWalk(const Call& call, const Terms& terms)
      : operations_(call.operations),
        database_(call.client.database),
        glob_(terms.pattern),
        gives_cursor_(terms.gives_cursor),
        cursor_(terms.cursor),
        effort_(terms.effort) {
    if (terms.type) type_ = to_lower(excerpt(*terms.type));
  }

  bool step(reply::Writer& out) override {
    if (!is_replying_) {
      cursor_ = operations_.walk(database_, cursor_, glob_, effort_,
                                 [&](std::string_view key, const Entry& entry) {
                                   if (!type_ || type_ == shm::name_of(entry.type())) add(key);
                                 });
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
  std::optional<std::string> type_;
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

// Replies with the error if it returns nothing. The cursor is left to the caller.
std::optional<KeyWalk::Terms> parse_scan_options(Call& call, size_t first, bool takes_type) {
  KeyWalk::Terms terms{.pattern = "*", .gives_cursor = true, .effort = 10};
  for (size_t i = first; i < call.size(); i += 2) {
    bool is_valid = i + 1 < call.size();
    if (is_valid && call.is(i, "match")) {
      terms.pattern = call[i + 1];
    } else if (is_valid && takes_type && call.is(i, "type")) {
      terms.type = call[i + 1];
    } else if (is_valid && call.is(i, "count")) {
      const auto count = call.integer(i + 1);
      if (!count) return std::nullopt;
      terms.effort = *count;
    } else {
      is_valid = false;
    }
    if (!is_valid || terms.effort < 1) {
      call.syntax_error();
      return std::nullopt;
    }
  }
  return terms;
}

void scan(Call& call) {
  const auto cursor = parse_cursor(call[1]);
  if (!cursor) return call.error("invalid cursor");
  // Clients take COUNT at its word, so a large one is worth several turns.
  if (auto terms = parse_scan_options(call, 2, /*takes_type=*/true)) {
    terms->cursor = static_cast<uint32_t>(*cursor);
    walk(call, *terms);
  }
}

// Goes through whole leaves until it has seen enough. Returns the cursor to go on from.
uint64_t gather_members(const Collection& collection, uint64_t cursor, KeyWalk::Terms terms,
                        MemberCopies& found) {
  const Glob glob(terms.pattern);
  const Collection::Visit visit = [&](const Member& member) {
    --terms.effort;
    return !glob.matches(member.name.bytes()) || found.add(member);
  };
  if (is_integer_set(collection)) {
    for_each_as_redis(collection, visit);
    return 0;
  }
  do {
    cursor = collection.scan(cursor, visit);
  } while (cursor != 0 && terms.effort > 0 && found.reply_size() <= kMaxScanReply);
  return cursor;
}

template <Type kType>
void scan_members(Call& call) {
  auto cursor = parse_cursor(call[2]);
  if (!cursor) return call.error("invalid cursor");
  const auto collection = read_collection(call, kType);
  if (!collection) return;
  MemberCopies found;
  // Redis does not look at the options if the key is absent.
  if (collection->size() != 0) {
    const auto terms = parse_scan_options(call, 3, /*takes_type=*/false);
    if (!terms) return;
    if (terms->pattern.size() > kMaxPatternSize) return call.error(kPatternTooLong);
    cursor = gather_members(*collection, *cursor, *terms, found);
    if (!found.fit_in_reply(call)) return;
  } else {
    cursor = 0;
  }
  call.out.array(2);
  call.out.bulk(std::to_string(*cursor));
  call.out.array(found.size() * (kType == Type::kSet ? 1 : 2));
  found.for_each([&](const Member& member) {
    call.out.bulk(member.name.bytes());
    if (kType == Type::kHash) call.out.bulk(member.value.bytes());
    // A score is a string here, even in RESP3.
    if (lua::NumberText room; kType == Type::kSortedSet) {
      call.out.bulk(lua::format_number(member.score(), lua::kAllDigits, room));
    }
    return true;
  });
}

using enum Command::Flag;

constexpr Command kWalkCommands[] = {
    {"keys", 2, [](Call& call) { walk(call, {call[1]}); }, kReads},
    {"scan", -2, scan, kReads},
    // A transaction or a script would have to hold the loop for the whole walk.
    {"delmatch", -2, delete_matching, kWrites | kOnlyRemoves | kNotInMulti | kNotInScripts},
    {"hscan", -3, scan_members<Type::kHash>, kReads | kOnCollections, kOneKey},
    {"sscan", -3, scan_members<Type::kSet>, kReads | kOnCollections, kOneKey},
    {"zscan", -3, scan_members<Type::kSortedSet>, kReads | kOnCollections, kOneKey},
    {"randomkey", 1, [](Call& c) { c.continue_with(std::make_unique<RandomKey>(c)); }, kReads},
};

}  // namespace

Family walk_commands() { return kWalkCommands; }

}  // namespace larder::commands
