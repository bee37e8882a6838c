// A collection that is too large for one write. It is built under a key of its own, the staging
// key, and one RENAME then puts it in place. So no reader of the real key sees a part of it.
#pragma once

#include <array>
#include <csignal>
#include <span>

#include "client/cli/entry.hpp"
#include "client/cli/exit_code.hpp"

namespace larder::cli {

// Such a key is another import's unfinished work, which a transfer must not copy.
bool is_staging_key(std::string_view key);

// Whether a signal has arrived that will end the program once the staging key has been deleted.
// Check this before any long wait, and give up if it is true.
bool is_interrupted();

// Adds members to a command's arguments, in the order that commands_for(type).add takes them.
void append_members(std::vector<std::string_view>& arguments, Type type,
                    std::span<const std::string> strings);

// At most one may exist at a time.
class StagedCollection {
 public:
  StagedCollection(const Client& client, int database, std::string key, Type type,
                   bool is_upstream);
  StagedCollection(const StagedCollection&) = delete;
  StagedCollection& operator=(const StagedCollection&) = delete;
  // Deletes the staging key. If the program is killed first, the key's TTL removes it.
  ~StagedCollection();

  // Both give kLeftOut if the fault lies with this collection's size.
  Outcome add(std::span<const std::string> strings);
  Outcome put_in_place(int64_t deadline_ms);

 private:
  static constexpr std::array kSignals = {SIGHUP, SIGINT, SIGTERM};

  Outcome run(std::string_view script, std::initializer_list<std::string_view> words,
              std::span<const std::string> strings);

  const Client& client_;
  std::string key_;
  std::string staging_key_;
  Type type_;
  bool is_upstream_;
  int64_t room_;  // in bytes, for the old value and the new one together
  int64_t members_ = 0;
  bool is_in_place_ = false;
  std::array<struct sigaction, kSignals.size()> old_actions_{};
};

}  // namespace larder::cli
