#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <array>

#include "base/text.hpp"
#include "client/cli/json_lines.hpp"
#include "client/cli/transfer.hpp"
#include "shm/fd.hpp"

namespace larder::cli {
namespace {

int64_t now_ms() {
  using namespace std::chrono;
  return duration_cast<milliseconds>(system_clock::now().time_since_epoch()).count();
}

// One pass over the input, from where the descriptor stands.
class EntryReader {
 public:
  using Visit = std::function<Outcome(Entry, uint64_t line)>;

  EntryReader(int fd, std::string name, const Options& options, const Upstreams& upstreams)
      : fd_(fd),
        name_(std::move(name)),
        one_database_(options.database.has_value()),
        upstreams_(upstreams) {}

  // Stops at the first fault, its own or that of `visit`.
  Outcome read(const Visit& visit) {
    std::array<char, 65536> piece;
    std::string line;
    while (const ssize_t size = ::read(fd_, piece.data(), piece.size())) {
      if (size < 0)
        return {kInputOutput, fmt::format("cannot read {}: {}", name_, describe_errno(errno))};
      for (std::string_view rest(piece.data(), size); !rest.empty();) {
        const size_t end = rest.find('\n');
        line += rest.substr(0, end);
        if (line.size() > kMaxLineSize)
          return bad_line("it is over the limit of " + human_size(kMaxLineSize));
        if (end == std::string_view::npos) break;
        if (Outcome outcome = take(line, visit); !outcome) return outcome;
        rest.remove_prefix(end + 1);
        line.clear();
        ++line_number_;
      }
    }
    return take(line, visit);
  }

 private:
  Outcome take(std::string_view line, const Visit& visit) {
    Result<std::optional<Entry>> parsed = parse_line(line, now_ms());
    if (!parsed) return bad_line(parsed.error().message);
    std::optional<Entry>& entry = *parsed;
    if (!entry) return {};
    if (const int database = entry->database.value_or(0);
        !one_database_ && upstreams_.any[database]) {
      return bad_line(
          fmt::format("database {0} has an upstream, so this would overwrite the key for every "
                      "host; remove that database's lines, or import them alone with -n {0}",
                      database));
    }
    if (one_database_ && entry->database) {
      if (named_database_ && named_database_ != entry->database) {
        return bad_line(
            fmt::format("-n would merge databases {} and {}; leave it out to keep them apart",
                        *named_database_, *entry->database));
      }
      named_database_ = entry->database;
    }
    return visit(std::move(*entry), line_number_);
  }

  Outcome bad_line(std::string_view cause) const {
    return {kBadFile, fmt::format("{}, line {}: {}", name_, line_number_, cause)};
  }

  int fd_;
  std::string name_;
  bool one_database_;
  Upstreams upstreams_;
  std::optional<int> named_database_;
  uint64_t line_number_ = 1;
};

// Writes entries in order, in batches that apply whole or not at all. So whatever goes wrong, what
// has been imported is the input up to some line.
class Importer {
 public:
  Importer(const Options& options, const Upstreams& upstreams)
      : options_(options), upstreams_(upstreams) {}

  Outcome add(Entry entry, uint64_t line) {
    constexpr size_t kBatchKeys = 1000;
    constexpr size_t kBatchBytes = size_t{64} << 10;
    const int database = options_.database.value_or(entry.database.value_or(0));
    const size_t size = entry.key.size() + entry.value.size();
    // A cluster refuses one write to keys of several slots.
    const size_t most_keys = upstreams_.clusters[database] ? 1 : kBatchKeys;
    if (database != batch_.database || batch_.entries.size() == most_keys ||
        batch_.bytes + size > kBatchBytes) {
      if (Outcome outcome = flush(); !outcome) return outcome;
    }
    batch_.database = database;
    batch_.last_line = line;
    if (entry.deadline_ms <= now_ms()) {
      ++batch_.expired;
    } else {
      batch_.bytes += size;
      batch_.entries.push_back(std::move(entry));
    }
    return {};
  }

  Outcome flush() {
    const Batch batch = std::exchange(batch_, {});
    if (Outcome outcome = write(batch); !outcome) {
      outcome.message = fmt::format(
          "lines {} to {} {}: {}", done_line_ + 1, batch.last_line,
          outcome.code == kOutcomeUnknown ? "may or may not be stored" : "were not stored",
          outcome.message);
      return outcome;
    }
    imported_ += batch.entries.size();
    expired_ += batch.expired;
    done_line_ = std::max(done_line_, batch.last_line);
    return {};
  }

  std::string counts() const {
    return fmt::format("imported {}, skipped {} expired", count_keys(imported_), expired_);
  }
  std::string progress() const {
    if (done_line_ == 0) return "nothing was imported before that";
    return fmt::format("up to line {}: {}", done_line_, counts());
  }

 private:
  struct Batch {
    int database = 0;
    std::vector<Entry> entries;
    size_t bytes = 0;
    uint64_t expired = 0;
    uint64_t last_line = 0;
  };

  Status write(const Batch& batch) {
    if (batch.entries.empty()) return {};
    Client& client = clients_[batch.database];
    if (client.handle() == nullptr) {
      Answer<Client> opened = options_.connect(batch.database, kTransferTimeout);
      if (!opened) return Status(opened);
      client = std::move(*opened);
    }
    std::vector<KeyValue> writes;
    writes.reserve(batch.entries.size());
    for (const Entry& entry : batch.entries) {
      writes.push_back({entry.key, entry.value, Deadline(Deadline::duration(entry.deadline_ms))});
    }
    return client.set_many(writes);
  }

  const Options& options_;
  Upstreams upstreams_;
  std::array<Client, LARDER_DATABASES> clients_;
  Batch batch_;
  uint64_t imported_ = 0;
  uint64_t expired_ = 0;
  uint64_t done_line_ = 0;
};

// Reads a regular file through, and goes back. Other input can be read only once.
Outcome check_first(int fd, const std::string& name, const Options& options,
                    const Upstreams& upstreams) {
  if (struct stat status{}; fstat(fd, &status) != 0 || !S_ISREG(status.st_mode)) return {};
  const off_t start = lseek(fd, 0, SEEK_CUR);
  Outcome outcome = EntryReader(fd, name, options, upstreams).read([](const Entry&, uint64_t) {
    return Outcome();
  });
  lseek(fd, start, SEEK_SET);
  if (!outcome) outcome.message += "; nothing was imported";
  return outcome;
}

}  // namespace

Outcome import_keys(const Context& context, const std::string& path, const Upstreams& upstreams) {
  const std::string name = path == "-" ? "standard input" : quote(path);
  const shm::Fd file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return {kInputOutput, fmt::format("cannot read {}: {}", name, describe_errno(errno))};
  if (Outcome checked = check_first(file.get(), name, context.options, upstreams); !checked)
    return checked;

  Importer importer(context.options, upstreams);
  Outcome outcome = EntryReader(file.get(), name, context.options, upstreams)
                        .read(std::bind_front(&Importer::add, &importer));
  // After a bad line too: all that came before it goes in.
  if (Outcome flushed = importer.flush(); !flushed) outcome = std::move(flushed);
  if (outcome) {
    context.out.line(importer.counts());
  } else {
    outcome.message += "; " + importer.progress();
  }
  return outcome;
}

}  // namespace larder::cli
