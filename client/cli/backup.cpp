#include "client/cli/backup.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <filesystem>
#include <thread>

#include "base/text.hpp"
#include "client/cli/info.hpp"
#include "client/cli/replacement.hpp"
#include "disk/names.hpp"
#include "disk/reader.hpp"
#include "shm/control.hpp"

namespace larder::cli {
namespace {

using namespace std::chrono_literals;

// A snapshot whose every record has been checked. The file stays open, so that what is copied is
// what was checked, even if the path is replaced meanwhile.
struct Snapshot {
  disk::Reader reader;
  uint64_t memory = 0;                           // about what its keys take in a segment
  std::array<bool, shm::kDatabases> has_keys{};  // by table
  LeftOut left_out{};
};

Result<Snapshot> open_snapshot(const std::string& path) {
  constexpr uint64_t kBytesBesideAKey = 32;
  Result<disk::Reader> reader = disk::Reader::open(disk::real_file_system(), path);
  if (!reader) return reader.error();
  if (reader->header().kind != disk::FileKind::kSnapshot) {
    return Error{quote(path) + " is a journal; give a file that larder-cli backup has written"};
  }
  Snapshot snapshot{std::move(*reader)};
  const Result<> read = snapshot.reader.read([&](std::span<const disk::Record> frame) {
    count_left_out(frame, snapshot.left_out);
    for (const disk::Record& record : frame) {
      // A sorted set keeps each member in two trees.
      const size_t copies = record.type == shm::Type::kSortedSet ? 2 : 1;
      // Size classes round an item up by an eighth at most.
      snapshot.memory +=
          (record.key.size() + copies * record.value.size()) / 8 * 9 + kBytesBesideAKey;
      snapshot.has_keys[record.table] = true;
    }
    return Result<>();
  });
  if (!read) return read.error();
  return snapshot;
}

Outcome copy(const disk::Reader& from, std::FILE* to, const std::string& to_path) {
  std::string piece;
  for (uint64_t offset = 0; offset < from.size(); offset += piece.size()) {
    piece.resize(std::min<uint64_t>(from.size() - offset, 1 << 20));
    if (const Result<> read = from.read_at(offset, piece.data(), piece.size()); !read) {
      return {kInputOutput, read.error().message};
    }
    if (std::fwrite(piece.data(), piece.size(), 1, to) != 1) return cannot_write(quote(to_path));
  }
  return {};
}

Outcome stage(const Snapshot& snapshot, const std::string& dir) {
  const std::string path = disk::restore_path(dir);
  struct stat folder {};
  if (stat(dir.c_str(), &folder) != 0) return cannot_write(quote(path));
  return replace_file(path, [&](std::FILE* file) {
    // The daemon must be able to read it, even if root has put it there.
    if (geteuid() == 0 && fchown(fileno(file), folder.st_uid, folder.st_gid) != 0) {
      return cannot_write(quote(path));
    }
    return copy(snapshot.reader, file, path);
  });
}

// What the running daemon says of itself.
struct Daemon {
  Outcome ask(const Client& client) {
    const auto settings = client.config_get("*");
    if (!settings) return settings;
    for (const auto& [name, value] : *settings) {
      if (name == "dir") dir = value;
      if (name == "segment") segment = value;
      if (name == "persistence" && value == "none") {
        return {kRefused, "persistence is none, so there are no snapshots; use export and import"};
      }
    }
    const Answer<std::string> text = client.info("server upstream");
    if (!text) return text;
    info = parse_info(*text);
    return check_dir();
  }

  // In a transparent database every other command acts on the upstream's keys, so a user would
  // assume that backup and restore do too. This adds a line that says otherwise.
  Outcome with_upstreams_named(Outcome outcome, std::string_view fate) const {
    if (const Databases databases = upstreams_in(info).transparent; databases.any()) {
      outcome.add_line(fmt::format("the upstream's keys, in {}, {}", name_of(databases), fate));
    }
    return outcome;
  }

  // Makes sure that `dir` as seen from here is the daemon's. In a container, the same path can
  // belong to another cache.
  Outcome check_dir() const {
    auto file = disk::real_file_system().open(dir + "/control", disk::FileSystem::Access::kRead);
    uint64_t id = 0;
    const Result<> read = file ? (*file)->read_at(offsetof(shm::ControlPage, segment_id),
                                                  {reinterpret_cast<char*>(&id), sizeof id})
                               : file.error();
    if (!read) {
      return {kInputOutput, read.error().message + "; run this as root, or as larderd's user"};
    }
    if (!info.contains("segment_id") || text_in(info, "segment_id") == fmt::format("{:#x}", id)) {
      return {};
    }
    return {
        kInputOutput,
        fmt::format("the {} here is not this daemon's; run this where larderd runs", quote(dir))};
  }

  Outcome check_fit(const Snapshot& snapshot) const {
    if (!info.contains("segment_id")) {
      return {kUnavailable, "this daemon cannot restore a snapshot; upgrade larderd"};
    }
    for (const int database : numbers_of(upstreams_in(info).any)) {
      if (snapshot.has_keys[shm::table_of(snapshot.reader.header().order, database)]) {
        return {kRefused, fmt::format("the snapshot has keys in database {}, which now has an "
                                      "upstream; start larderd without that [[upstream]] first",
                                      database)};
      }
    }
    // An idle client holds on to the old segment, so its memory cannot be counted on.
    const std::string tmpfs = std::filesystem::path(segment).parent_path();
    const Result<uint64_t> room = disk::real_file_system().free_bytes(tmpfs);
    if (!room || *room >= snapshot.memory) return {};
    return {kRefused,
            fmt::format("the snapshot needs about {} beside the present segment, and {} has {} "
                        "free. Enlarge it; or stop larderd and its clients, and give {} as DIR",
                        human_size(snapshot.memory), quote(tmpfs), human_size(*room), quote(dir))};
  }

  std::string dir;
  std::string segment;
  JsonValue info;
};

// The daemon is listening again by the time it renames the restore file, and answers only once it
// has loaded the snapshot. So wait for the file to go, and then for an answer.
Outcome await_restore(const Context& context, const Daemon& daemon) {
  const std::string path = disk::restore_path(daemon.dir);
  const std::chrono::milliseconds patience = context.options.timeout.value_or(1h);
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (access(path.c_str(), F_OK) == 0) {
    if (std::chrono::steady_clock::now() > deadline) {
      return {kOutcomeUnknown, fmt::format("larderd has yet to restore {}; see its log, or remove "
                                           "that file to call it off",
                                           quote(path))};
    }
    std::this_thread::sleep_for(20ms);
  }
  const Answer<Client> client = context.options.connect(0, patience);
  JsonValue info = JsonValue::object();
  if (client) info = parse_info(client->info("server persistence").value_or(""));
  if (text_in(info, "last_start") != "disk" ||
      text_in(info, "segment_id") == text_in(daemon.info, "segment_id")) {
    return {kOutcomeUnknown, "larderd is not serving the snapshot; see its log"};
  }
  context.out.line("OK");
  const uint64_t evicted = count_in(info, "rdb_last_load_keys_evicted");
  return {kDone, evicted == 0 ? "" : fmt::format("{} keys did not fit maxmemory", evicted)};
}

}  // namespace

void count_left_out(std::span<const disk::Record> frame, LeftOut& left_out) {
  for (const disk::Record& record : frame) {
    if (!record.is_left_out()) continue;
    left_out.add("given one large collection after another during the snapshot", record.key);
  }
}

Outcome with_left_out(Outcome outcome, const LeftOut& left_out) {
  if (const Outcome whole = left_out.outcome(); !whole) {
    outcome.add_line("the snapshot " + whole.message);
  }
  return outcome;
}

Outcome back_up(const Context& context, const std::string& path) {
  Daemon daemon;
  if (Outcome asked = daemon.ask(context.client); !asked) return asked;
  if (const Status saved = context.client.save(); !saved) return saved;
  const Result<Snapshot> snapshot = open_snapshot(disk::snapshot_path(daemon.dir));
  if (!snapshot) return {kBadFile, snapshot.error().message};
  Outcome copied =
      replace_file(path, [&](std::FILE* file) { return copy(snapshot->reader, file, path); });
  if (!copied) return copied;
  Outcome whole = snapshot->left_out.outcome();
  if (whole) {
    context.out.line("OK");
  } else {
    whole.add_line(quote(path) + " has the rest; back up again when those are replaced less often");
  }
  return daemon.with_upstreams_named(whole, "are not in the backup; use export with -n");
}

Outcome restore(const Context& context, const std::string& path) {
  const Result<Snapshot> snapshot = open_snapshot(path);
  if (!snapshot) return {kBadFile, snapshot.error().message};
  const Answer<Client> client = context.options.connect(0, ClientOptions().timeout);
  if (!client) {
    return {
        exit_code_of(client.code()),
        fmt::format("{}. If larderd cannot start, give its dir after the file", client.message())};
  }
  Daemon daemon;
  Outcome step = daemon.ask(*client);
  if (step) step = daemon.check_fit(*snapshot);
  if (step) step = stage(*snapshot, daemon.dir);
  if (step) step = await_restore(context, daemon);
  if (!step) return step;
  return daemon.with_upstreams_named(with_left_out(step, snapshot->left_out), "are as they were");
}

Outcome restore_at_next_start(const std::string& path, const std::string& dir) {
  const Result<Snapshot> snapshot = open_snapshot(path);
  if (!snapshot) return {kBadFile, snapshot.error().message};
  if (Outcome staged = stage(*snapshot, dir); !staged) return staged;
  const std::string note =
      fmt::format("larderd will restore {} when it next starts, or now if it is running",
                  quote(disk::restore_path(dir)));
  return with_left_out({kDone, note}, snapshot->left_out);
}

}  // namespace larder::cli
