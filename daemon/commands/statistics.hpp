// What clients have asked for, and what they were refused: in all, by name and by client. Libraries
// swallow errors, so these counts are often the only sign of one.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "daemon/commands/accounts.hpp"

namespace larder::commands {

class Statistics {
 public:
  // Clients choose error codes and the names of unknown commands, so each has a limit. What finds
  // no room is counted under Accounts::kOthers.
  static constexpr size_t kMaxNames = 128;
  static constexpr size_t kMaxNameSize = 64;

  struct Totals {
    uint64_t processed = 0;
    uint64_t hits = 0;  // of reads that the daemon served
    uint64_t misses = 0;
    uint64_t writes = 0;
    uint64_t errors = 0;
    uint64_t unknown_commands = 0;
  };
  struct OfCommand {
    uint64_t calls = 0;
    uint64_t microseconds = 0;
    uint64_t rejected = 0;  // before it ran
    uint64_t failed = 0;
  };
  using ByName = std::map<std::string, uint64_t, std::less<>>;

  void count_request(bool writes) {
    ++totals_.processed;
    totals_.writes += writes;
    accounts_.current().writes += writes;
  }
  void count_read(bool hit) {
    ++(hit ? totals_.hits : totals_.misses);
    ++(hit ? accounts_.current().hits : accounts_.current().misses);
  }
  // `error` starts with its code.
  void count_error(const Accounts::Reference& client, std::string_view error);
  // The first use of each name is logged too.
  void count_unknown(const Accounts::Reference& client, std::string_view command);
  // By Command::number.
  OfCommand& of_command(size_t number) {
    if (number >= commands_.size()) commands_.resize(number + 1);
    return commands_[number];
  }
  void reset();

  const Totals& totals() const { return totals_; }
  const ByName& errors() const { return errors_; }
  const ByName& unknown_commands() const { return unknown_commands_; }
  Accounts& accounts() { return accounts_; }

 private:
  Totals totals_;
  Accounts accounts_;
  std::vector<OfCommand> commands_;
  ByName errors_;
  ByName unknown_commands_;
};

}  // namespace larder::commands
