#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <ctime>
#include <filesystem>

#include "base/text.hpp"
#include "client/cli/command.hpp"
#include "client/cli/info.hpp"
#include "client/cli/transfer.hpp"
#include "disk/reader.hpp"

namespace larder::cli {
namespace {

using namespace std::chrono_literals;

Action save(Arguments&) {
  return [](const Context& c) { return c.print_ok(c.client.save()); };
}

std::string utc_time(int64_t unix_ms) {
  const time_t seconds = unix_ms / 1000;
  std::tm fields{};
  gmtime_r(&seconds, &fields);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", &fields)};
}

Outcome verify_file(const std::string& path, Output& out) {
  Result<disk::Reader> reader = disk::Reader::open(path);
  if (!reader) return {kBadFile, reader.error().message};
  uint64_t records = 0;
  const Result<> read = reader->read([&](std::span<const disk::Record> frame) -> Result<> {
    records += frame.size();
    return {};
  });
  if (!read) return {kBadFile, read.error().message};

  const disk::FileHeader& header = reader->header();
  const bool snapshot = header.kind == disk::FileKind::kSnapshot;
  out.line(snapshot ? "kind:snapshot" : "kind:journal");
  out.line(fmt::format("version:{}", header.version));
  out.line("created:" + utc_time(header.created_ms));
  out.line(fmt::format("{}:{}", snapshot ? "keys" : "records", records));
  if (reader->offset() == reader->size()) return {};
  return {kDone, fmt::format("the last {} bytes are a torn tail, from a write that did not finish; "
                             "larderd cuts them off when it starts",
                             reader->size() - reader->offset())};
}

Action verify(Arguments& args) {
  return [path = args.text("file")](const Context& c) { return verify_file(path, c.out); };
}

template <Outcome (*kTransfer)(const Context&, const std::string&, const Upstreams&)>
Action transfer(Arguments& args) {
  const std::string path = args.more() ? args.text("file") : "-";
  if (path.empty()) args.fail("the file's name is empty");
  if (path.size() > 1 && path.starts_with('-')) {
    args.fail("options come before the command; for a file of that name, start with ./");
  }
  return [=](const Context& c) -> Outcome {
    const Answer<std::string> info = c.client.info("upstream");
    if (!info) return info;
    Upstreams upstreams;
    for (const UpstreamState& each : upstreams_in(parse_info(*info))) {
      upstreams.any[each.database] = true;
      upstreams.clusters[each.database] = each.is_cluster;
    }
    return kTransfer(c, path, upstreams);
  };
}

// A program of its own, so that this one carries no store. Returns only if it cannot be run.
Outcome become_advisor(std::vector<std::string> words) {
  std::error_code error;
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) return {kInputOutput, "cannot read /proc/self/exe: " + error.message()};
  std::string program = self.parent_path() / "larder-advise";
  std::vector<char*> argv = {program.data()};
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  execv(program.c_str(), argv.data());
  const std::string cause = describe_errno(errno);
  return {kInputOutput,
          fmt::format("cannot run {}: {}; it is installed with larderd", quote(program), cause)};
}

Action advise(Arguments& args) {
  std::vector<std::string> words;
  while (args.more()) words.push_back(args.text("argument"));
  return [=](const Context&) { return become_advisor(words); };
}

}  // namespace

std::vector<Command> file_commands() {
  return {
      {.name = "save",
       .syntax = "",
       .summary = "Write a snapshot, and wait until it is on disk",
       .parse = save,
       .timeout = 1h},
      {.name = "verify",
       .syntax = "FILE",
       .summary = "Check a snapshot or journal; needs no daemon",
       .parse = verify,
       .needs_daemon = false},
      {.name = "export",
       .syntax = "[FILE]",
       .summary = "Write keys as JSON Lines",
       .parse = transfer<export_keys>,
       .timeout = kTransferTimeout},
      {.name = "import",
       .syntax = "[FILE]",
       .summary = "Store keys from JSON Lines",
       .parse = transfer<import_keys>,
       .timeout = kTransferTimeout},
      {.name = "advise",
       .syntax = "TRACE [OPTION]...",
       .summary = "Compare policies and sizes on a key log; see advise --help",
       .parse = advise,
       .needs_daemon = false},
  };
}

}  // namespace larder::cli
