// record and advise.
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "client/cli/recorder.hpp"
#include "client/cli/replacement.hpp"

namespace larder::cli {
namespace {

constexpr std::chrono::seconds kUsualRecordingTime{60};

// ---- record ----

// Fails only if the log is not whole. `recorded` says whether the recording ran its course.
Outcome write_log(Recorder& recorder, std::FILE* file, const std::string& name, Outcome& recorded) {
  if (Outcome started = recorder.start(); !started) return started;
  Outcome written;
  const auto write = [&](const std::string& line) {
    if (written && std::fwrite(line.data(), 1, line.size(), file) != line.size()) {
      written = cannot_write(name);
    }
    return static_cast<bool>(written);
  };
  write(access_log::format(recorder.heading(), int64_t{std::time(nullptr)} * 1000));
  recorded = recorder.run([&](const auto& access) { return write(access_log::format(access)); });
  if (write(access_log::format(recorder.totals())) && std::fflush(file) != 0) {
    return cannot_write(name);
  }
  return written;
}

Outcome record_to(const Context& c, RecordingTerms terms, const std::string& path) {
  Recorder recorder(c, terms);
  Outcome recorded;
  const std::string name = path == "-" ? "standard output" : quote(path);
  const auto write = [&](std::FILE* file) { return write_log(recorder, file, name, recorded); };
  if (Outcome written = write_output(path, write); !written) return written;

  const access_log::Totals& totals = recorder.totals();
  if (is_replaced(path)) {
    c.out.line(fmt::format("recorded {} accesses in {:.1f} s, and lost {}", totals.reports,
                           static_cast<double>(totals.elapsed_ms) / 1000, totals.lost));
  }
  add_gaps(recorded, totals);
  if (totals.lost != 0) recorded.add_line("To lose fewer, record fewer keys with --sample.");
  return recorded;
}

Action parse_record(Arguments& args) {
  RecordingTerms terms{.duration = kUsualRecordingTime};
  std::optional<std::string> path;
  while (args.more() || !path) {
    if (terms.accept_duration(args, "for") || terms.accept_sample(args)) continue;
    if (path) {
      args.expect_end();
    } else {
      path = args.file();
    }
  }
  return [=](const Context& c) { return record_to(c, terms, *path); };
}

// ---- advise ----

// A program of its own, so that this one carries no store.
class Advisor {
 public:
  explicit Advisor(std::vector<std::string> words) : words_(std::move(words)) {
    std::error_code unknown;  // then running it fails, with the path in the message
    const auto self = std::filesystem::read_symlink("/proc/self/exe", unknown);
    words_.insert(words_.begin(), (unknown ? "/proc/self/exe" : self.parent_path()) / kName);
  }

  // Has it look at its options, and complain of any that is wrong.
  Outcome check_options() {
    std::string check = "--check";
    std::vector<char*> argv = arguments();
    argv.insert(argv.begin() + 1, check.data());
    pid_t child = 0;
    errno = posix_spawn(&child, argv[0], nullptr, nullptr, argv.data(), environ);
    int status = 0;
    if (errno != 0 || waitpid(child, &status, 0) < 0) return cannot_run();
    return status == 0 ? kDone : kUsage;
  }

  // Returns only if it cannot be run.
  Outcome become() {
    execv(words_[0].c_str(), arguments().data());
    return cannot_run();
  }

 private:
  static constexpr std::string_view kName = "larder-advise";

  std::vector<char*> arguments() {
    std::vector<char*> argv;
    for (std::string& word : words_) argv.push_back(word.data());
    argv.push_back(nullptr);
    return argv;
  }

  Outcome cannot_run() const {
    const std::string cause = describe_errno(errno);
    return {kInputOutput, fmt::format("cannot run {}: {}; it is installed with larderd",
                                      quote(words_[0]), cause)};
  }

  std::vector<std::string> words_;
};

// Into a file without a name, which becomes standard input. Through a pipe, the advisor's pace
// would hold the recorder up, and reports would be lost.
Outcome record_as_input(const Context& c, RecordingTerms terms) {
  const Answer<Client> client =
      c.options.connect(c.options.database.value_or(0), ClientOptions().timeout);
  if (!client) return client;
  const std::string name = "a temporary file in /tmp";
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::tmpfile(), std::fclose);
  if (!file) return cannot_write(name);
  const Context connected{*client, c.out, c.post, c.options};
  Recorder recorder(connected, terms);
  Outcome recorded;
  if (Outcome written = write_log(recorder, file.get(), name, recorded); !written) return written;
  if (!recorded) return recorded;
  std::rewind(file.get());
  return dup2(fileno(file.get()), STDIN_FILENO) < 0 ? cannot_write(name) : Outcome();
}

Action parse_advise(Arguments& args) {
  RecordingTerms terms;
  bool is_live = false;
  bool is_sampled = false;
  std::vector<std::string> words;
  while (args.more()) {
    if (terms.accept_duration(args, "live")) {
      is_live = true;
    } else if (terms.accept_sample(args)) {
      is_sampled = true;
    } else {
      words.push_back(args.text("argument"));
    }
  }
  if (is_sampled && !is_live) args.fail("--sample needs --live; a recording knows its own sample");
  if (is_live) words.emplace_back("-");
  return [=](const Context& c) {
    Advisor advisor(words);
    if (is_live) {
      // First, so that a slip does not cost the whole recording.
      if (Outcome checked = advisor.check_options(); !checked) return checked;
      if (Outcome recorded = record_as_input(c, terms); !recorded) return recorded;
    }
    return advisor.become();
  };
}

}  // namespace

std::vector<Command> traffic_commands() {
  return {
      {.name = "record",
       .syntax = "[--for TIME] [--sample 1/N] FILE",
       .summary = "Log the accesses to keys, for 60s unless told otherwise",
       .parse = parse_record},
      with_json({.name = "hotkeys",
                 .syntax = "[--for TIME] [--sample 1/N] [--limit N]",
                 .summary = "Show the keys that are used most in the next 5s",
                 .parse = parse_hot_keys},
                JsonOption::kAnywhere),
      {.name = "advise",
       .syntax = "{TRACE | --live TIME} [OPTION]...",
       .summary = "Compare policies and sizes on a key log; see advise --help",
       .parse = parse_advise,
       .needs_daemon = false},
  };
}

}  // namespace larder::cli
