#include "client/cli/replacement.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>

#include "base/text.hpp"
#include "disk/file_system.hpp"
#include "shm/fd.hpp"

namespace larder::cli {
namespace {

std::atomic<const char*> unfinished_draft = nullptr;

void remove_draft_and_die(int number) {
  if (const char* draft = unfinished_draft) unlink(draft);
  std::signal(number, SIG_DFL);
  std::raise(number);
}

// Closes `fd`.
Outcome fill(int fd, const std::string& path, const std::function<Outcome(std::FILE*)>& write) {
  std::FILE* file = fdopen(fd, "w");
  if (file == nullptr) {
    const shm::Fd closer(fd);
    return cannot_write(quote(path));
  }
  Outcome outcome = write(file);
  if (struct stat old{}; outcome && stat(path.c_str(), &old) == 0) {
    // The old permissions are safe only with the old owner and group.
    if (fchown(fd, old.st_uid, old.st_gid) == 0) fchmod(fd, old.st_mode & ACCESSPERMS);
  }
  if (outcome && (std::fflush(file) != 0 || fsync(fd) != 0)) outcome = cannot_write(quote(path));
  std::fclose(file);
  return outcome;
}

}  // namespace

Outcome cannot_write(const std::string& name) {
  return {kInputOutput, fmt::format("cannot write {}: {}", name, describe_errno(errno))};
}

Outcome replace_file(const std::string& path, const std::function<Outcome(std::FILE*)>& write) {
  std::error_code error;  // a symbolic link stays, and its target is replaced
  const std::filesystem::path target = std::filesystem::weakly_canonical(path, error);
  if (error)
    return {kInputOutput, fmt::format("cannot write {}: {}", quote(path), error.message())};
  if (const auto status = std::filesystem::status(target, error);
      exists(status) && !is_regular_file(status)) {
    return {kInputOutput, fmt::format("{} is not a plain file; name one", quote(path))};
  }
  const std::filesystem::path folder = target.has_parent_path() ? target.parent_path() : ".";

  for (const int number : {SIGHUP, SIGINT, SIGTERM, SIGXFSZ}) {
    if (std::signal(number, remove_draft_and_die) == SIG_IGN) std::signal(number, SIG_IGN);
  }
  std::string draft = folder / ".larder-draft-XXXXXX";
  const int fd = mkstemp(draft.data());
  if (fd < 0) return cannot_write(quote(path));
  unfinished_draft = draft.c_str();
  Outcome outcome = fill(fd, path, write);
  if (outcome && std::rename(draft.c_str(), target.c_str()) != 0)
    outcome = cannot_write(quote(path));
  if (!outcome) unlink(draft.c_str());
  unfinished_draft = nullptr;

  if (!outcome) return outcome;
  const Result<> synced = disk::real_file_system().sync_folder(folder);
  return synced ? Outcome() : Outcome(kInputOutput, synced.error().message);
}

bool is_replaced(const std::string& path) {
  struct stat status {};
  return path != "-" && (stat(path.c_str(), &status) != 0 || S_ISREG(status.st_mode));
}

Outcome write_output(const std::string& path, const std::function<Outcome(std::FILE*)>& write) {
  if (is_replaced(path)) return replace_file(path, write);
  if (path == "-") return write(stdout);
  std::FILE* file = std::fopen(path.c_str(), "we");
  if (file == nullptr) return cannot_write(quote(path));
  Outcome outcome = write(file);
  std::fclose(file);
  return outcome;
}

}  // namespace larder::cli
