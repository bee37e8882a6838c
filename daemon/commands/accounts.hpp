// Hits, misses, writes and errors by client name. A name's counts outlast its connections, since
// workers come and go.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace larder::commands {

class Accounts {
 public:
  static constexpr size_t kMaxNames = 1024;
  // For the clients whose names find no room.
  static constexpr std::string_view kOthers = "(others)";

  struct Usage {
    uint64_t hits = 0;
    uint64_t misses = 0;
    uint64_t writes = 0;
    uint64_t errors = 0;
    uint64_t unknown_commands = 0;
  };
  struct Refusals {
    std::string last_error;  // its code
    std::string last_unknown_command;
  };
  struct Account {
    size_t connections = 0;
    Usage usage;
    Refusals refusals;
  };
  using Table = std::map<std::string, Account, std::less<>>;

  // Held by a client while it goes by one name.
  class Reference {
   public:
    Reference(Accounts& accounts, std::string_view name)
        : accounts_(accounts), name_(name), account_(accounts.open(name)) {
      ++account_.connections;
    }
    Reference(const Reference&) = delete;
    Reference& operator=(const Reference&) = delete;
    ~Reference() {
      --account_.connections;
      accounts_.current_ = &accounts_.unclaimed_;
    }

    const std::string& name() const { return name_; }
    Refusals& refusals() const { return account_.refusals; }
    Usage& usage() const { return account_.usage; }
    // The commands from now on are this client's.
    void take_turn() const { accounts_.current_ = &account_.usage; }

   private:
    Accounts& accounts_;
    const std::string name_;
    Account& account_;
  };

  Usage& current() const { return *current_; }
  const Table& by_name() const { return table_; }
  void reset() {
    forget_departed();
    for (auto& [name, account] : table_) account = {account.connections, {}, {}};
  }

 private:
  Account& open(std::string_view name) {
    if (const auto found = table_.find(name); found != table_.end()) return found->second;
    if (table_.size() >= kMaxNames) forget_departed();
    return table_[std::string(table_.size() < kMaxNames ? name : kOthers)];
  }
  void forget_departed() {
    std::erase_if(table_, [](const auto& each) { return each.second.connections == 0; });
  }

  Table table_;
  Usage unclaimed_;
  Usage* current_ = &unclaimed_;
};

}  // namespace larder::commands
