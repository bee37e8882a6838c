#pragma once

#include <map>

#include "client/cli/entry.hpp"
#include "client/cli/exit_code.hpp"

namespace larder::cli {

// The keys that a transfer or a snapshot could not take, counted by why.
class LeftOut {
 public:
  // `kind` follows the count in a message, as in "2 of type stream".
  void add(const std::string& kind, std::string_view key);
  void add(Type type, std::string_view cause, std::string_view key);
  // For a type that Larder does not have.
  void add_foreign(std::string_view type, std::string_view key);
  // kDone if there are none.
  Outcome outcome() const;

 private:
  struct Count {
    uint64_t keys = 0;
    std::string example;
  };

  std::map<std::string, Count> kinds_;
};

}  // namespace larder::cli
