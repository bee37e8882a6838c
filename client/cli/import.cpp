#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <array>

#include "base/text.hpp"
#include "client/cli/importer.hpp"
#include "client/cli/info.hpp"
#include "client/cli/json_lines.hpp"
#include "client/cli/transfer.hpp"
#include "shm/fd.hpp"

namespace larder::cli {
namespace {

// One pass over the input, from where the descriptor stands.
class EntryReader {
 public:
  using Visit = std::function<Outcome(Entry, uint64_t line)>;

  EntryReader(int fd, std::string name, const Options& options, const Upstreams& upstreams)
      : fd_(fd), name_(std::move(name)), target_(options.database), upstreams_(upstreams) {}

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
      if (is_interrupted()) return {kInputOutput, "interrupted"};
    }
    if (Outcome outcome = take(line, visit); !outcome || !unfinished_) return outcome;
    return bad_line(fmt::format("the input ends before part {} of {}; it may have been cut short",
                                unfinished_->part + 1, excerpt(unfinished_->key)));
  }

 private:
  Outcome take(std::string_view line, const Visit& visit) {
    Result<std::optional<Entry>> parsed = parse_line(line, now_ms());
    if (!parsed) return bad_line(parsed.error().message);
    std::optional<Entry>& entry = *parsed;
    if (!entry) return {};
    if (const int database = entry->database.value_or(0); !target_ && upstreams_.any[database]) {
      return bad_line(
          fmt::format("database {0} has an upstream, so this would overwrite the key for every "
                      "host; remove that database's lines, or import them alone with -n {0}",
                      database));
    }
    if (target_ && entry->database) {
      if (named_database_ && named_database_ != entry->database) {
        return bad_line(
            fmt::format("-n would merge databases {} and {}; leave it out to keep them apart",
                        *named_database_, *entry->database));
      }
      named_database_ = entry->database;
    }
    if (target_ && !upstreams_.takes_collections(*target_) && entry->type != Type::kString) {
      return bad_line(fmt::format(
          "database {} has an upstream, so it takes only strings, unless its mode is transparent",
          *target_));
    }
    if (Outcome in_order = check_order(*entry); !in_order) return in_order;
    return visit(std::move(*entry), line_number_);
  }

  // Checks that a collection's parts come in order, since a missing part
  // would otherwise go unnoticed.
  Outcome check_order(const Entry& entry) {
    constexpr std::string_view kRemedy = "keep all of a collection's lines, together and in order";
    if (!unfinished_ && entry.part != 1) {
      return bad_line(fmt::format("part {} of {} does not follow part {}; {}", entry.part,
                                  excerpt(entry.key), entry.part - 1, kRemedy));
    }
    if (unfinished_ &&
        (entry.part - 1 != unfinished_->part || entry.key != unfinished_->key ||
         entry.type != unfinished_->type || entry.database != unfinished_->database)) {
      return bad_line(fmt::format("part {} of {} should come here; {}", unfinished_->part + 1,
                                  excerpt(unfinished_->key), kRemedy));
    }
    unfinished_.reset();
    if (entry.sequel == Entry::kMore)
      unfinished_ = {
          .database = entry.database, .key = entry.key, .type = entry.type, .part = entry.part};
    return {};
  }

  Outcome bad_line(std::string_view cause) const {
    return {kBadFile, fmt::format("{}, line {}: {}", name_, line_number_, cause)};
  }

  int fd_;
  std::string name_;
  std::optional<int> target_;  // from -n
  Upstreams upstreams_;
  std::optional<int> named_database_;
  std::optional<Entry> unfinished_;  // the last part, without its members, if more must follow
  uint64_t line_number_ = 1;
};

// Checks a whole regular file before anything is imported, and then seeks back. Other input can be
// read only once, so it is not checked in advance.
Outcome check_first(int fd, const std::string& name, const Context& context,
                    const Upstreams& upstreams) {
  if (struct stat status{}; fstat(fd, &status) != 0 || !S_ISREG(status.st_mode)) return {};
  const off_t start = lseek(fd, 0, SEEK_CUR);
  // Each is zero if the daemon does not answer, which the first write will report.
  const LimitSizes limits = limit_sizes_in(parse_info(*context.client.info("memory")));
  LeastBytes least_bytes;
  // A collection that can never fit would evict every other key before it was refused.
  const auto check_size = [&](const Entry& entry, uint64_t line) -> Outcome {
    const uint64_t bytes = least_bytes.add(entry);
    const uint64_t maxmemory =
        limits.at(context.options.database.value_or(entry.database.value_or(0)));
    if (entry.type == Type::kString || maxmemory == 0 || bytes <= maxmemory) return {};
    if (entry.deadline_ms <= now_ms()) return {};  // it will be skipped
    if (is_for_upstream(context.options, upstreams)) return {};
    return {kRefused, fmt::format("{}, line {}: {} is larger than maxmemory ({}); raise maxmemory",
                                  name, line, excerpt(entry.key), human_size(maxmemory))};
  };
  Outcome outcome = EntryReader(fd, name, context.options, upstreams).read(check_size);
  lseek(fd, start, SEEK_SET);
  if (!outcome) outcome.message += "; nothing was imported";
  return outcome;
}

}  // namespace

Outcome import_keys(const Context& context, const std::string& path, const Upstreams& upstreams) {
  const std::string name = path == "-" ? "standard input" : quote(path);
  const shm::Fd file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return {kInputOutput, fmt::format("cannot read {}: {}", name, describe_errno(errno))};
  if (Outcome checked = check_first(file.get(), name, context, upstreams); !checked) return checked;

  Importer importer(context.options, upstreams);
  Outcome outcome = EntryReader(file.get(), name, context.options, upstreams)
                        .read(std::bind_front(&Importer::add, &importer));
  if (outcome.code == kLeftOut) outcome.code = kRefused;  // a file's import never skips a key
  // Even after a bad line, store everything that came before it.
  if (Outcome finished = importer.finish(); !finished) outcome = std::move(finished);
  if (outcome) {
    context.out.line(importer.counts());
  } else {
    outcome.message += "; " + importer.progress();
  }
  return outcome;
}

}  // namespace larder::cli
