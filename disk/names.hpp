// The names of the files in `dir`.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace larder::disk {

inline constexpr std::string_view kJournalPrefix = "journal-";

inline std::string snapshot_path(const std::string& dir) { return dir + "/snapshot"; }
inline std::string journal_path(const std::string& dir, uint64_t number) {
  return fmt::format("{}/{}{:06}", dir, kJournalPrefix, number);
}
// A snapshot that is to take the place of the whole cache.
inline std::string restore_path(const std::string& dir) { return dir + "/restore"; }
// Where a file is written until it is complete and can be renamed to `path`.
inline std::string draft_of(const std::string& path) { return path + ".new"; }

}  // namespace larder::disk
