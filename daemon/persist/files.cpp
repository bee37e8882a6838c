#include "daemon/persist/files.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "base/log.hpp"
#include "base/text.hpp"
#include "disk/reader.hpp"

namespace larder::persist {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kJournalPrefix = "journal-";

Result<std::vector<uint64_t>> list_journals(const std::string& dir) {
  std::vector<uint64_t> numbers;
  std::error_code failure;
  for (fs::directory_iterator entry(dir, failure), end; !failure && entry != end;
       entry.increment(failure)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(kJournalPrefix)) continue;
    uint64_t number = 0;
    std::from_chars(name.data() + kJournalPrefix.size(), name.data() + name.size(), number);
    if (entry->path() == journal_path(dir, number)) numbers.push_back(number);
  }
  if (failure) return Error{fmt::format("cannot list {}: {}", quote(dir), failure.message())};
  std::ranges::sort(numbers);
  return numbers;
}

Result<disk::Reader> check_file(const std::string& path, disk::FileKind kind) {
  Result<disk::Reader> reader = disk::Reader::open(path);
  if (!reader) return reader;
  if (reader->header().kind != kind) return Error{quote(path) + " is not what its name says"};
  if (Result<> read = reader->read(nullptr); !read) return read.error();
  return reader;
}

Result<Files> check_files(const std::string& dir) {
  Files files;
  if (access(snapshot_path(dir).c_str(), F_OK) == 0 || errno != ENOENT) {
    const auto snapshot = check_file(snapshot_path(dir), disk::FileKind::kSnapshot);
    if (!snapshot) return snapshot.error();
    files.snapshot = snapshot->header();
    files.next_journal = files.snapshot->journal;
  }
  const auto numbers = list_journals(dir);
  if (!numbers) return numbers.error();

  struct Tear {
    std::string path;
    uint64_t whole;
    uint64_t size;
  };
  std::vector<Tear> tears;
  for (const uint64_t number : *numbers) {
    if (number < files.next_journal) continue;  // a kill came before it was removed
    if (number != files.next_journal) {
      return Error{fmt::format(
          "{} is missing",
          quote(files.empty() ? snapshot_path(dir) : journal_path(dir, files.next_journal)))};
    }
    const auto journal = check_file(journal_path(dir, number), disk::FileKind::kJournal);
    if (!journal) return journal.error();
    if (journal->header().journal != number) return Error{quote(journal->path()) + " was renamed"};
    if (journal->offset() != journal->size()) {
      tears.push_back({journal->path(), journal->offset(), journal->size()});
    }
    files.journals.push_back(journal->path());
    files.journal_bytes += journal->offset();
    ++files.next_journal;
  }
  for (const auto& [path, whole, size] : tears) {
    log::warning("cutting a torn tail of {} bytes off {}", size - whole, quote(path));
    std::error_code ignored;  // reading stops there in any case
    fs::resize_file(path, whole, ignored);
  }
  return files;
}

}  // namespace

std::string snapshot_path(const std::string& dir) { return dir + "/snapshot"; }

std::string journal_path(const std::string& dir, uint64_t number) {
  return fmt::format("{}/{}{:06}", dir, kJournalPrefix, number);
}

void remove_journals_before(const std::string& dir, uint64_t number) {
  const auto numbers = list_journals(dir);
  if (!numbers) return;
  for (const uint64_t each : *numbers) {
    if (each < number) unlink(journal_path(dir, each).c_str());
  }
}

uint64_t fingerprint_files(const std::string& dir) {
  std::vector<std::string> paths = {snapshot_path(dir)};
  if (const auto numbers = list_journals(dir)) {
    for (const uint64_t number : *numbers) paths.push_back(journal_path(dir, number));
  }
  std::string summary;
  for (const std::string& path : paths) {
    if (const auto file = disk::Reader::open(path)) {
      summary += fmt::format("{} {} ", file->header().checksum, file->size());
    }
  }
  return disk::checksum_of(summary);
}

Error with_remedy(const Error& fault, const std::string& dir) {
  return {
      fmt::format("{}. It has been left as it is. Restore it from a backup, or move the snapshot "
                  "and the journals out of {} to start without them",
                  fault.message, quote(dir))};
}

Result<Files> Files::inspect(const std::string& dir) {
  Result<Files> files = check_files(dir);
  if (!files) return with_remedy(files.error(), dir);
  unlink(draft_of(snapshot_path(dir)).c_str());
  return files;
}

}  // namespace larder::persist
