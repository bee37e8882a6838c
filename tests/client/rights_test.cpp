// Who may read and who may write, with processes of other users and in other namespaces.
#include <fcntl.h>
#include <grp.h>
#include <gtest/gtest.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <map>

#include "tests/client/cpp_client.hpp"
#include "tests/support/raw_client.hpp"

namespace larder::test {
namespace {

using namespace std::chrono_literals;

// These need no account.
constexpr uid_t kGuest = 61'001;
constexpr gid_t kWriters = 61'002;
constexpr gid_t kReaders = 61'003;
constexpr gid_t kStrangers = 61'004;

bool try_to_become(uid_t user, gid_t group) {
  const pid_t parent = getppid();
  // A change of user clears the last two, and without the first /proc/self would be root's.
  return setgroups(1, &group) == 0 && setgid(user) == 0 && setuid(user) == 0 &&
         prctl(PR_SET_DUMPABLE, 1) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
         getppid() == parent;
}

Process guest_in(gid_t group, const std::function<void()>& body) {
  return Process::fork([&] {
    require(try_to_become(kGuest, group), "change user");
    body();
    return 0;
  });
}

// The control page and the segment, as the daemon hands them over.
shm::PassedFds files_from(const std::string& path) {
  RawClient client(packet_socket(path, connect));
  await_packet(client.socket, client.welcome, client.files);
  require(client.files[0] && client.files[1], "no files");
  return std::move(client.files);
}

// The names of those that succeed.
std::vector<std::string> ways_to_write(int file, const std::string& path) {
  constexpr size_t kSize = 4096;
  constexpr int kBoth = PROT_READ | PROT_WRITE;
  void* const page = mmap(nullptr, kSize, PROT_READ, MAP_SHARED, file, 0);
  require(page != MAP_FAILED, "map for reading");
  const std::string by_number = numbered("/proc/self/fd/", file);
  std::vector<std::string> ways;
  const auto note = [&](const char* way, bool works) {
    if (works) ways.emplace_back(way);
  };
  note("pwrite", pwrite(file, "x", 1, 0) == 1);
  note("mprotect", mprotect(page, kSize, kBoth) == 0);
  note("mmap", mmap(nullptr, kSize, kBoth, MAP_SHARED, file, 0) != MAP_FAILED);
  note("madvise", madvise(page, kSize, MADV_REMOVE) == 0);
  note("fallocate", fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, kSize) == 0);
  note("ftruncate", ftruncate(file, 1) == 0);
  note("fchmod", fchmod(file, 0666) == 0);
  note("reopen", static_cast<bool>(shm::Fd(open(by_number.c_str(), O_WRONLY))));
  note("open", static_cast<bool>(shm::Fd(open(path.c_str(), O_WRONLY))));
  note("unlink", unlink(path.c_str()) == 0);
  return ways;
}

class Rights : public testing::Test {
 protected:
  void SetUp() override {
    if (Process::fork([] { return try_to_become(kGuest, kStrangers) ? 0 : 1; }).wait() != 0) {
      GTEST_SKIP() << "only root can run a process as another user";
    }
    // So that the modes of the files themselves are all that protects them.
    for (const std::string& folder :
         {sockets_.path(), daemon_.scratch().path(), daemon_.dir(),
          std::filesystem::path(daemon_.segment()).parent_path().string()}) {
      ASSERT_EQ(chmod(folder.c_str(), 0755), 0);
    }
    require_ok(set(daemon_.connect(), "k", "1", 3'600'000));
  }

  const Scratch sockets_ = Scratch::on_disk();
  const std::string read_only_ = sockets_ / "new/folders/read.sock";
  Daemon daemon_{{"--socket-mode", "0660", "--socket-group", std::to_string(kWriters),
                  "--readonly-socket", read_only_, "--readonly-socket-group",
                  std::to_string(kReaders), "--requirepass", "secret"}};
};

TEST_F(Rights, EachSocketAdmitsItsGroupAlone) {
  for (const gid_t group : {kWriters, kReaders, kStrangers}) {
    const auto knock = [&] {
      for (const auto& [socket, members] :
           {std::pair(daemon_.socket(), kWriters), std::pair(read_only_, kReaders)}) {
        Handle client;
        const larder_status status = open_client(socket, client);
        require(status == (group == members ? LARDER_OK : LARDER_PERMISSION_DENIED), socket);
        if (!client) continue;
        require(get(client, "k") == "1", "read");
        require((set(client, "mine", "v") == LARDER_OK) == (group == kWriters), "write");
      }
    };
    EXPECT_EQ(guest_in(group, knock).wait(), 0) << "group " << group;
  }
}

TEST_F(Rights, AReaderReadsEverythingButThePassword) {
  const std::string long_key(LARDER_MAX_KEY_SIZE, 'k');
  const std::string long_value(1 << 20, 'v');
  require_ok(set(daemon_.connect(), long_key, long_value));
  const auto read = [&] {
    const Client cache = client_of(read_only_);
    require(*cache.get(long_key) == long_value && **cache.ttl("k") > 59min, "get");
    int keys = 0;
    require_ok(cache.scan("*", [&](std::string_view) { ++keys; }).code());
    require(keys == 2 && *cache.size() == 2 && cache.ping().ok(), "scan");
    require(contains(*cache.info(), "maxmemory"), "info");
    const auto password = cache.config_get("requirepass");
    require(password->size() == 1 && password->begin()->second != "secret", "config get");
    const auto refresh = [] { return "new"; };
    require(*cache.get_or_compute("k", 1h, refresh, {.stale_for = 2h}) == "1", "a stale value");
  };
  EXPECT_EQ(guest_in(kReaders, read).wait(), 0);
  EXPECT_EQ(get(daemon_.connect(), "k"), "1");
}

TEST_F(Rights, AReaderChangesNothing) {
  const auto write = [&] {
    const Client cache = client_of(read_only_);
    const std::string long_value(1 << 20, 'v');
    const std::array<KeyValue, 2> batch = {{{"k", "2"}, {"other", "2"}}};
    const std::map<std::string, std::function<Status(const Writer&)>> writes = {
        {"set", [](auto& to) { return to.set("k", "2"); }},
        {"set if absent", [](auto& to) { return to.set("other", "2", {}, {.if_absent = true}); }},
        {"set long", [&](auto& to) { return to.set("k", long_value); }},
        {"set in pieces", [&](auto& to) { return to.set("k", long_value.substr(0, 40'000)); }},
        {"set_many", [&](auto& to) { return to.set_many(batch); }},
        {"del", [](auto& to) { return to.del("k"); }},
        {"del_if_equal", [](auto& to) { return to.del_if_equal("k", "1"); }},
        {"incr", [](auto& to) -> Status { return to.incr("k"); }},
        {"expire", [](auto& to) { return to.expire("k", 1ms); }},
        {"persist", [](auto& to) { return to.persist("k"); }},
        {"clear", [](auto& to) { return to.clear(); }},
        {"clear_all", [](auto& to) { return to.clear_all(); }},
    };
    const auto denied = [](const Status& status, const std::string& what) {
      require(status.code() == LARDER_PERMISSION_DENIED, what);
    };
    for (const auto& [name, attempt] : writes) {
      denied(attempt(cache), name);
      require_ok(attempt(cache.post()).code());
      denied(cache.sync(), "posted " + name);
    }
    denied(cache.getdel("k"), "getdel");
    denied(cache.getex("k", 1ms), "getex");
    denied(cache.config_set("maxmemory", "8mb"), "config_set");
    denied(cache.save(), "save");
    denied(cache.get_or_compute("other", 1h, [] { return "2"; }), "get_or_compute");
    require_ok(cache.ping().code());
  };
  EXPECT_EQ(guest_in(kReaders, write).wait(), 0);
  const Client cache = client_of(daemon_.socket());
  EXPECT_EQ(*cache.get("k"), "1");
  EXPECT_GT(cache.ttl("k")->value_or(0ms), 59min);
  EXPECT_EQ(*cache.size(), 1U);
  EXPECT_EQ(daemon_.info_number("maxmemory"), 16 << 20);
}

TEST_F(Rights, AReaderCannotWriteThroughTheFilesItIsHanded) {
  const auto attempt = [&] {
    const shm::PassedFds files = files_from(read_only_);
    for (const auto& [file, path] : {std::pair(files[0].get(), daemon_.dir() + "/control"),
                                     std::pair(files[1].get(), daemon_.segment())}) {
      const std::vector<std::string> ways = ways_to_write(file, path);
      require(ways.empty(), path + " yields to " + testing::PrintToString(ways));
    }
    // The attempts themselves are sound: all but unlinking work on a file of its own.
    const shm::Fd own(memfd_create("own", 0));
    require(ftruncate(own.get(), 4096) == 0, "ftruncate");
    require(ways_to_write(own.get(), numbered("/proc/self/fd/", own.get())).size() == 9, "control");
  };
  EXPECT_EQ(guest_in(kReaders, attempt).wait(), 0);
  EXPECT_EQ(get(daemon_.connect(), "k"), "1");
}

TEST_F(Rights, AReadersLocksDoNotStopASuccessor) {
  enum Stage { kConnecting, kHasFiles, kDaemonDead, kLocked };
  const auto stage = make_inherited<std::atomic<Stage>>();
  const Process reader = guest_in(kReaders, [&] {
    const shm::PassedFds files = files_from(read_only_);
    *stage = kHasFiles;
    require(wait_until([&] { return *stage == kDaemonDead; }), "the daemon lives");
    for (const shm::Fd& file : files) {
      struct flock lock {};
      lock.l_type = F_WRLCK;
      require(fcntl(file.get(), F_OFD_SETLK, &lock) != 0, "took a write lock");
      lock.l_type = F_RDLCK;
      require(fcntl(file.get(), F_OFD_SETLK, &lock) == 0 && flock(file.get(), LOCK_EX) == 0,
              "lock");
    }
    *stage = kLocked;
    pause();
  });
  ASSERT_TRUE(wait_until([&] { return *stage == kHasFiles; }));
  daemon_.kill();
  *stage = kDaemonDead;
  ASSERT_TRUE(wait_until([&] { return *stage == kLocked; }));
  daemon_.start();
  EXPECT_EQ(get(daemon_.connect(), "k"), "1");
}

TEST(SocketGroup, ANumberOutOfRangeIsRefused) {
  for (const char* group : {"4294967296", "4294967295"}) {
    try {
      const Daemon daemon({"--socket-group", group});
      ADD_FAILURE() << "started with group " << group;
    } catch (const std::runtime_error& failure) {
      EXPECT_TRUE(contains(failure.what(), "there is no group")) << failure.what();
    }
  }
}

// Runs `body` as process 1 of new PID, mount, IPC and network namespaces, with an empty tmpfs
// over the folder `hidden`.
class Container {
 public:
  Container(const std::string& hidden, const std::function<void()>& body)
      : keeper_(Process::fork([&] {
          require(unshare(CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWNET) == 0 &&
                      mount("none", "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
                      mount("none", hidden.c_str(), "tmpfs", 0, nullptr) == 0,
                  "enter namespaces");
          const pid_t first = fork();
          if (first == 0) {
            require(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getpid() == 1, "be process 1");
            body();
            return 0;
          }
          *first_ = first;
          int status = 0;
          require(first > 0 && waitpid(first, &status, 0) == first, "fork");
          return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        })) {}

  std::optional<int> wait() { return keeper_.wait(); }
  std::optional<int> stop(int signal) {
    require(wait_until([&] { return *first_ > 0; }) && keeper_.running(), "it is not running");
    kill(*first_, signal);
    return wait();
  }

 private:
  decltype(make_inherited<std::atomic<pid_t>>()) first_ = make_inherited<std::atomic<pid_t>>();
  Process keeper_;
};

TEST(Containers, ShareACacheThroughAVolumeAndOutliveTheSidecar) {
  const Scratch volume = Scratch::in_memory();
  const Scratch sidecar_disk = Scratch::on_disk();
  const Scratch app_disk = Scratch::on_disk();
  if (Container(app_disk.path(), [] {}).wait() != 0) {
    GTEST_SKIP() << "this process may not create namespaces and mount in them";
  }
  const std::string socket = volume / "larder.sock";
  const auto run_daemon = [&] {
    const std::string program = Daemon::built_program();
    execl(program.c_str(), "larderd", "--socket", socket.c_str(), "--segment",
          (volume / "segment").c_str(), "--dir", sidecar_disk.path().c_str(), "--maxmemory", "16mb",
          "--loglevel", "warning", nullptr);
    require(false, "run larderd");
  };
  enum Stage { kStarting, kWritten, kSidecarDead, kReadAlone };
  const auto stage = make_inherited<std::atomic<Stage>>();

  Container sidecar(app_disk.path(), run_daemon);
  Container app(sidecar_disk.path(), [&] {
    Handle client;
    require_ok(open_client(socket, client, /*lazy=*/true));
    require_ok(incr(client, "count"));
    require(!std::filesystem::exists(sidecar_disk / "control"), "dir is not hidden");
    *stage = kWritten;
    require(wait_until([&] { return *stage == kSidecarDead; }), "the sidecar lives");
    require(get(client, "count") == "1", "read with no daemon");
    *stage = kReadAlone;
    require_ok(incr(client, "count"));
    require(get(client, "count") == "2", "read after the restart");
  });
  ASSERT_TRUE(wait_until([&] { return *stage == kWritten; }));
  ASSERT_EQ(sidecar.stop(SIGKILL), 128 + SIGKILL);
  *stage = kSidecarDead;
  ASSERT_TRUE(wait_until([&] { return *stage == kReadAlone; }));
  Container successor(app_disk.path(), run_daemon);
  EXPECT_EQ(app.wait(), 0);
  EXPECT_EQ(successor.stop(SIGTERM), 0);
}

}  // namespace
}  // namespace larder::test
