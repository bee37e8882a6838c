// Redis's commands. Each family's file has its own rows.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/text.hpp"
#include "daemon/reply/writer.hpp"

namespace larder::commands {

struct Call;

// What becomes of a request in a database that has an upstream.
enum class Route : uint8_t {
  kUsual,  // in a row: choose among the next three by its keys and flags
  kLocal,
  kCopyOrForward,  // local if every key has a copy
  kForward,
  kForwardWithinDatabase,  // refused with the option DB
  kFetchValues,            // for these two, keys that have no copy are fetched
  kFetchPresence,
  kFetchHash,  // for these two, a key with no copy is forwarded, and copied in the background
  kFetchSet,
  kRelay,  // the row comes from the upstream's COMMAND
  kLease,
  kRefuseMove,
  kRefuseTransaction,
};

// In transparent mode, only a command whose row names one of these routes is answered from copies.
// The replies of any other command may depend on the upstream's version or encodings.
constexpr bool reads_copies(Route route) {
  return route == Route::kCopyOrForward || route == Route::kFetchValues ||
         route == Route::kFetchPresence || route == Route::kFetchHash || route == Route::kFetchSet;
}

struct Command {
  enum Flag : uint32_t {
    kReads = 1 << 0,
    kWrites = 1 << 1,
    kOnlyRemoves = 1 << 2,
    kPublishes = 1 << 3,
    kQuick = 1 << 4,  // its work is proportional to the size of its request and reply
    kBeforeAuth = 1 << 5,
    kWhileSubscribed = 1 << 6,
    kNeverQueued = 1 << 7,  // it runs at once, even after MULTI
    kNotInMulti = 1 << 8,
    kNotInScripts = 1 << 9,
    kNeedsSession = 1 << 10,   // it is about a Redis client's connection
    kHasSecrets = 1 << 11,     // its arguments stay out of SLOWLOG
    kOnCollections = 1 << 12,  // so it is refused by an upstream that is not transparent
    // These are for an upstream's rows.
    kBlocks = 1 << 13,
    kWritesAnyKey = 1 << 14,  // not only those that its words name
    kRunsScript = 1 << 15,
    kAdministers = 1 << 16,
    kUnlisted = 1 << 17,
  };

  // Which words are keys. A negative `last` counts from the end.
  struct Keys {
    int first = 0;
    int last = 0;
    int step = 0;
    int counted_by = 0;  // the word that says how many further keys follow it
  };

  static constexpr size_t kMaxQuickWords = 64;

  std::string_view name;  // "get"; for a subcommand, "client|id"
  int arity;              // words, the name included; if negative, the least number
  void (*run)(Call&);
  uint32_t flags = 0;
  Keys keys{};
  Route special_route = Route::kUsual;
  uint16_t number = 0;  // its place in the table

  bool has(Flag flag) const { return (flags & flag) != 0; }
  bool takes(size_t words) const {
    return arity >= 0 ? words == static_cast<size_t>(arity) : words >= static_cast<size_t>(-arity);
  }
  bool has_keys() const { return keys.step != 0 || keys.counted_by != 0; }
  bool concerns_keys_or_channels() const {
    return has_keys() || (flags & (kReads | kWrites | kPublishes)) != 0;
  }
  // A command with many words is not quick, since each word may be a member to look up.
  bool is_quick(Words words) const { return has(kQuick) && words.size() <= kMaxQuickWords; }
  Route route() const {
    if (special_route != Route::kUsual) return special_route;
    return keys.step == 0 ? Route::kLocal : has(kWrites) ? Route::kForward : Route::kCopyOrForward;
  }

  template <class Visit>
  void for_each_key(Words words, Visit visit) const {
    if (keys.step != 0) {
      const int64_t size = std::ssize(words);
      const int64_t last =
          keys.last < 0 ? size + keys.last : std::min<int64_t>(keys.last, size - 1);
      for (int64_t i = keys.first; i <= last; i += keys.step) visit(words[i]);
    }
    if (keys.counted_by != 0) [[unlikely]] {
      for (const std::string_view key : counted_keys(words)) visit(key);
    }
  }
  // None if the count is wrong.
  Words counted_keys(Words words) const {
    if (std::ssize(words) <= keys.counted_by) return {};
    const Words rest = words.subspan(keys.counted_by + 1);
    const auto count = static_cast<size_t>(parse_integer(words[keys.counted_by]).value_or(0));
    return rest.first(count <= rest.size() ? count : 0);
  }
};

inline constexpr Command::Keys kOneKey{1, 1, 1};
inline constexpr Command::Keys kTwoKeys{1, 2, 1};
inline constexpr Command::Keys kAllKeys{1, -1, 1};
inline constexpr Command::Keys kKeysAfterCount{.counted_by = 1};

using Family = std::span<const Command>;

Family string_commands();
Family key_commands();
Family walk_commands();
Family deadline_commands();
Family server_commands();
Family publish_commands();
Family script_commands();
Family record_commands();
// These are about collections.
Family member_commands();
Family hash_commands();
Family set_commands();
Family list_commands();
Family score_commands();
Family range_commands();
Family pop_commands();
Family combining_commands();

class CommandTable {
 public:
  // A command with its subcommands.
  struct Listing {
    const Command* command = nullptr;
    std::vector<const Command*> subcommands;
  };
  using Listings = std::unordered_map<std::string_view, Listing>;

  // With the families above.
  CommandTable();
  // For a front's own commands. Each gets `flags` too.
  void add(Family family, uint32_t flags = 0);

  // The command or subcommand that the words begin with, in any letter case. Null if there is none.
  const Command* find(Words words) const;
  const Listing* find_listing(std::string_view name) const;
  const Listings& listings() const { return listings_; }
  const std::deque<Command>& rows() const { return rows_; }

 private:
  std::deque<Command> rows_;
  Listings listings_;
};

// Whether WITHDEADLINE takes this command, which may be null.
inline bool reads_one_collection(const Command* read, Words words) {
  return read != nullptr && read->has(Command::kOnCollections) && !read->has(Command::kWrites) &&
         read->takes(words.size()) && read->keys.first == 1 && read->keys.last == 1;
}

// Replies with the subcommands of the command that was called.
void list_subcommands(Call& call);

}  // namespace larder::commands
