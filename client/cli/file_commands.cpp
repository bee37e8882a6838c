#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "base/text.hpp"
#include "client/cli/backup.hpp"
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

Outcome verify_file(const std::string& path, Output& out) {
  Result<disk::Reader> reader = disk::Reader::open(disk::real_file_system(), path);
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

std::string parse_file(Arguments& args) {
  std::string path = args.text("file");
  if (path.empty()) args.fail("the file's name is empty");
  if (path.size() > 1 && path.starts_with('-')) {
    args.fail("options come before the command; for a file of that name, start with ./");
  }
  return path;
}

std::string parse_snapshot_file(Arguments& args) {
  std::string path = parse_file(args);
  if (path == "-") args.fail("a snapshot cannot be piped; name a file");
  return path;
}

Action parse_backup(Arguments& args) {
  return [path = parse_snapshot_file(args)](const Context& c) { return back_up(c, path); };
}

Action parse_restore(Arguments& args) {
  const std::string path = parse_snapshot_file(args);
  if (!args.more()) return [=](const Context& c) { return restore(c, path); };
  const std::string dir = args.text("dir");
  if (dir.empty()) args.fail("the name of dir is empty");
  return [=](const Context&) { return restore_at_next_start(path, dir); };
}

template <Outcome (*kTransfer)(const Context&, const std::string&, const Upstreams&)>
Action transfer(Arguments& args) {
  const std::string path = args.more() ? parse_file(args) : "-";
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
      {.name = "backup",
       .syntax = "FILE",
       .summary = "Take a snapshot, check it, and copy it to FILE",
       .parse = parse_backup,
       .timeout = 1h},
      {.name = "restore",
       .syntax = "FILE [DIR]",
       .summary = "Replace every key with a backup's; with DIR, needs no daemon",
       .parse = parse_restore,
       .needs_daemon = false},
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
