// The torture's clients, a process each.
#pragma once

#include "tests/persistence/torture/ledger.hpp"

namespace larder::test {

enum class Role {
  kAcknowledged,
  kPosted,
  kBatch,
  kLarge,
  kField,
  kCounter,
  kPostedCounter,
  kReader,
  kSaver
};

// Plays the role, through one handle, until the ledger says that the torture is finished. Only
// readers may share a role, and a predecessor's channel must be gone.
void work(Role role, const std::string& socket, Ledger& ledger, uint64_t seed);

}  // namespace larder::test
