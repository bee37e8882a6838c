// The commands that Redis clients may send. Each family's file has its own rows.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "daemon/resp/parser.hpp"

namespace larder::resp {

struct Call;

struct Command {
  enum Flag : uint8_t {
    kReads = 1 << 0,
    kWrites = 1 << 1,
    kBeforeAuth = 1 << 2,
    kWhileSubscribed = 1 << 3,
    kNeverQueued = 1 << 4,  // it runs at once, even after MULTI
    kNotInMulti = 1 << 5,
    kQuick = 1 << 6,  // its work is in step with the bytes of its request and reply
    kOnlyRemoves = 1 << 7,
  };

  // Which words are keys. A negative `last` counts from the end.
  struct Keys {
    int first = 0;
    int last = 0;
    int step = 0;
  };

  std::string_view name;  // "get"; for a subcommand, "client|id"
  int arity;              // words, the name included; if negative, the least number
  void (*run)(Call&);
  uint8_t flags = 0;
  Keys keys{};

  bool has(Flag flag) const { return (flags & flag) != 0; }
  bool takes(size_t words) const {
    return arity >= 0 ? words == static_cast<size_t>(arity) : words >= static_cast<size_t>(-arity);
  }

  // The number of words is one that it takes.
  template <class Visit>
  void for_each_key(Words words, Visit visit) const {
    if (keys.step == 0) return;
    const size_t last = keys.last < 0 ? words.size() + keys.last : keys.last;
    for (size_t i = keys.first; i <= last; i += keys.step) visit(words[i]);
  }
};

inline constexpr Command::Keys kOneKey{1, 1, 1};
inline constexpr Command::Keys kTwoKeys{1, 2, 1};
inline constexpr Command::Keys kAllKeys{1, -1, 1};

using Family = std::span<const Command>;

Family string_commands();
Family key_commands();
Family deadline_commands();
Family connection_commands();
Family server_commands();
Family transaction_commands();
Family pubsub_commands();

// A command with its subcommands.
struct Listing {
  const Command* command = nullptr;
  std::vector<const Command*> subcommands;

  const Command* find_subcommand(std::string_view word) const;
};

// In any letter case. Null if there is none.
const Listing* find_listing(std::string_view name);

// Replies with the subcommands of the command that was called.
void list_subcommands(Call& call);

}  // namespace larder::resp
