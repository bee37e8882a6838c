// The snapshot and the journals in `dir`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "disk/format.hpp"

namespace larder::persist {

std::string snapshot_path(const std::string& dir);
std::string journal_path(const std::string& dir, uint64_t number);
// Where a file is written until it is fit to have its name.
inline std::string draft_of(const std::string& path) { return path + ".new"; }

void remove_journals_before(const std::string& dir, uint64_t number);

// Differs if any of them is replaced, removed or cut.
uint64_t fingerprint_files(const std::string& dir);

struct Files {
  // Checks every checksum, and cuts off and reports torn tails. It changes nothing if it fails.
  static Result<Files> inspect(const std::string& dir);

  bool empty() const { return !snapshot && journals.empty(); }
  // As when a snapshot alone is restored from a backup.
  bool lacks_journal() const { return snapshot && snapshot->has_journal != 0 && journals.empty(); }

  std::optional<disk::FileHeader> snapshot;
  std::vector<std::string> journals;  // to replay after it, in order
  uint64_t journal_bytes = 0;
  uint64_t next_journal = 1;
};

// `fault`, with what to do about it.
Error with_remedy(const Error& fault, const std::string& dir);

}  // namespace larder::persist
