#include <fmt/format.h>

#include <cstdlib>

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
  LeftOut left_out;
  const Result<> read = reader->read([&](std::span<const disk::Record> frame) -> Result<> {
    records += frame.size();
    count_left_out(frame, left_out);
    return {};
  });
  if (!read) return {kBadFile, read.error().message};

  const disk::FileHeader& header = reader->header();
  const bool snapshot = header.kind == disk::FileKind::kSnapshot;
  out.line(snapshot ? "kind:snapshot" : "kind:journal");
  out.line(fmt::format("version:{}", header.version));
  out.line("created:" + utc_time(header.created_ms));
  out.line(fmt::format("{}:{}", snapshot ? "keys" : "records", snapshot ? header.keys : records));
  if (reader->offset() == reader->size()) return with_left_out({}, left_out);
  return {kDone, fmt::format("the last {} bytes are a torn tail, from a write that did not finish; "
                             "larderd cuts them off when it starts",
                             reader->size() - reader->offset())};
}

Action verify(Arguments& args) {
  return [path = args.text("file")](const Context& c) { return verify_file(path, c.out); };
}

std::string parse_snapshot_file(Arguments& args) {
  std::string path = args.file();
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

Action with_upstreams(std::function<Outcome(const Context&, const Upstreams&)> transfer) {
  return [transfer = std::move(transfer)](const Context& c) -> Outcome {
    const Answer<std::string> info = c.client.info("upstream");
    if (!info) return info;
    return transfer(c, upstreams_in(parse_info(*info)));
  };
}

Action parse_export(Arguments& args) {
  const std::string path = args.more() ? args.file() : "-";
  return with_upstreams([=](const Context& c, const Upstreams& upstreams) {
    return export_keys(c, path, upstreams);
  });
}

RedisUrl parse_source(std::string_view text, Arguments& args) {
  if (text.ends_with('\n')) text.remove_suffix(1);  // from -x
  Result<RedisUrl> url = parse_redis_url(text);
  if (!url) {
    args.fail("the " + url.error().message);
    return {};
  }
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is no other thread yet.
  if (const char* password = std::getenv("REDISCLI_AUTH");
      password != nullptr && url->password.empty())
    url->password = password;
  if (!url->user.empty() && url->password.empty()) {
    args.fail(
        "the url has a user and no password; set REDISCLI_AUTH (in a url, a password alone is "
        "written :PASSWORD@)");
  }
  return *url;
}

// No mistake here repeats a word, since one that is out of place may be a password.
Action parse_import(Arguments& args) {
  std::optional<RedisUrl> url;
  std::optional<std::string> pattern;
  std::optional<std::string> path;
  while (args.more()) {
    if (const auto text = url ? std::nullopt : args.accept_valued_option("from", "url")) {
      url = parse_source(*text, args);
    } else if (const auto glob =
                   pattern ? std::nullopt : args.accept_valued_option("match", "pattern")) {
      pattern = *glob;
    } else if (!path && !url) {
      path = args.file();
    } else {
      args.fail(
          "it takes one file, or else --from and --match, once each; other options come before the "
          "command");
    }
  }
  if (path && (url || path->find("://") != std::string::npos))
    args.fail("give either a file, or --from and a server's url");
  if (pattern && !url) args.fail("--match needs --from");
  return with_upstreams([=](const Context& c, const Upstreams& upstreams) {
    return url ? import_from_redis(c, *url, pattern.value_or("*"), upstreams)
               : import_keys(c, path.value_or("-"), upstreams);
  });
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
       .parse = parse_export,
       .timeout = kTransferTimeout},
      {.name = "import",
       .syntax = "[FILE | --from URL [--match PATTERN]]",
       .summary = "Store keys from JSON Lines, or from a running Redis",
       .parse = parse_import,
       .timeout = kTransferTimeout},
  };
}

}  // namespace larder::cli
