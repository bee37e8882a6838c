// What readers report during a recording. These tests take the recorder's place, so that they
// decide when the queues are emptied.
#include <gtest/gtest.h>
#include <larder/session.h>

#include <larder/larder.hpp>
#include <map>
#include <thread>

#include "shm/reader_slots.hpp"
#include "tests/client/system_calls.hpp"
#include "tests/support/raw_client.hpp"

namespace larder::test {
namespace {

class ManualRecorder {
 public:
  explicit ManualRecorder(const Daemon& daemon)
      : client_(*Client::open({.socket = daemon.socket(), .timeout = kPatience})) {
    require(static_cast<bool>(client_.command({"record", "start", "1"})), "start");
    while (!is_on(daemon)) poll();
  }

  void finish() {
    require(static_cast<bool>(client_.command({"record", "stop"})), "stop");
    while (!poll()) {
    }
  }

  std::map<std::string, int64_t> reports;  // by "hit KEY" or "miss KEY"
  int64_t reads = 0;
  int64_t lost = 0;
  int64_t garbled_clients = 0;

 private:
  static bool is_on(const Daemon& daemon) {
    const shm::Fd file(open(daemon.segment().c_str(), O_RDONLY | O_CLOEXEC));
    const shm::Mapping page(file, shm::kPageSize, shm::Mapping::kReadOnly);
    return page.as<const shm::Header>()->recording != 0;
  }

  // True if it was the last.
  bool poll() {
    const Answer<Reply> batch = client_.command({"record", "poll"});
    require(static_cast<bool>(batch), "poll");
    reads = (*batch)[3].integer();
    lost = (*batch)[5].integer();
    garbled_clients = (*batch)[8].integer();
    std::string_view packed = (*batch)[12].bytes();
    while (const auto taken = shm::take_report(packed)) {
      const bool is_hit = taken->report.kind == shm::AccessReport::kHit;
      ++reports[(is_hit ? "hit " : "miss ") + std::string(taken->key)];
    }
    return (*batch)[0].integer() != 0;
  }

  Client client_;
};

TEST(Recordings, HaveEachLocalReadOnce) {
  const Daemon daemon;
  const Handle client = daemon.connect();
  larder_client* raw = client.get();
  for (const char* key : {"get", "range", "batch", "thread", "session", "child"}) {
    require_ok(set(client, key, "value"));
  }
  const larder_field field = {{"f", 1}, {"v", 1}};
  require_ok(larder_hset(raw, "hash", 4, &field, 1, 0, nullptr));
  get(client, "before");

  ManualRecorder recorder(daemon);
  std::array<char, 16> room{};
  get(client, "get", /*room=*/1);
  get(client, "get");
  exists(client, "get");
  larder_get_range(raw, "range", 5, 1, room.data(), 2, nullptr, nullptr);
  std::array<larder_read, 2> batch = {{{"batch", 5, room.data(), room.size(), 0, 0, LARDER_OK},
                                       {"absent", 6, room.data(), room.size(), 0, 0, LARDER_OK}}};
  require_ok(larder_get_many(raw, batch.data(), batch.size()));
  require_ok(larder_hget(raw, "hash", 4, "f", 1, 0, room.data(), room.size(), nullptr));
  larder_sismember(raw, "set", 3, "m", 1, 0);
  std::thread([&] { get(client, "thread"); }).join();
  larder_session* session = nullptr;
  require_ok(larder_session_open(raw, &session));
  require_ok(larder_get(larder_session_client(session, 1), "session", 7, room.data(), 16, nullptr));
  larder_session_close(session);
  ASSERT_EQ(Process::fork([&] { return get(client, "child") == "value" ? 0 : 1; }).wait(), 0);
  daemon.connect();  // the daemon admits clients in order
  recorder.finish();

  const decltype(recorder.reports) expected = {
      {"hit get", 1},  {"hit range", 1},  {"hit batch", 1},   {"miss absent", 1}, {"hit hash", 1},
      {"miss set", 1}, {"hit thread", 1}, {"hit session", 1}, {"hit child", 1}};
  EXPECT_EQ(recorder.reports, expected);
  EXPECT_EQ(recorder.reads, 9);
}

TEST(Recordings, HaveOneMissForEachCallThatWaitsForAValue) {
  const Daemon daemon;
  const Handle client = daemon.connect();
  ManualRecorder recorder(daemon);
  // A session holds the lease. It lapses, and passes to a second session, and then to a thread.
  const auto ask = [&](larder_session* session) {
    larder_read read = {"key", 3, nullptr, 0, 0, 0, LARDER_OK};
    larder_lease_terms terms{};
    terms.lease_ms = 100;
    terms.max_wait_ms = LARDER_NO_TTL;
    uint64_t lease = 0;
    require(larder_session_get_or_lease(session, 1, &read, &terms, &lease) == LARDER_PENDING,
            "ask");
    const larder_completion* done = nullptr;
    require(wait_until([&] { return (done = larder_session_next(session)) != nullptr; }), "reply");
    EXPECT_EQ(done->status, LARDER_MISS);
  };
  std::array<larder_session*, 2> sessions{};
  for (larder_session*& session : sessions) require_ok(larder_session_open(client.get(), &session));
  for (larder_session* session : sessions) ask(session);
  larder_computation work{};
  work.key = "key";
  work.key_len = 3;
  work.lease_ms = 100;
  work.ttl_ms = LARDER_NO_TTL;
  work.compute = [](void*, const void**, size_t*) { return 1; };
  EXPECT_EQ(larder_get_or_compute(client.get(), &work), LARDER_COMPUTE_FAILED);
  for (larder_session* session : sessions) larder_session_close(session);
  recorder.finish();
  EXPECT_EQ(recorder.reports, (decltype(recorder.reports){{"miss key", 3}}));
  EXPECT_EQ(daemon.info_number("keyspace_misses"), 3);
}

TEST(Recordings, CountWhatAFullQueueLosesAndMakeNoSystemCall) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer makes system calls of its own";
#endif
  constexpr int64_t kEach = 15'000;
  const Daemon daemon;
  const Handle client = daemon.connect();
  require_ok(set(client, "key", "v"));
  ManualRecorder recorder(daemon);
  Process reader = Process::fork([&] {
    require(exists(client, "key"), "attach");
    forbid_system_calls();
    bool right = true;
    char byte = 0;
    for (int64_t i = 0; i < kEach; ++i) {
      right &= larder_get(client.get(), "key", 3, &byte, 1, nullptr) == LARDER_OK &&
               larder_get(client.get(), "none", 4, &byte, 1, nullptr) == LARDER_MISS;
    }
    return static_cast<int>(syscall(SYS_exit_group, right ? 0 : 1));
  });
  ASSERT_EQ(reader.wait(), 0);
  daemon.connect();
  recorder.finish();
  EXPECT_EQ(recorder.reads, 2 * kEach);
  EXPECT_GT(recorder.lost, 0);
  EXPECT_EQ(recorder.reports["hit key"] + recorder.reports["miss none"] + recorder.lost, 2 * kEach);
}

TEST(Recordings, LeaveTouchesAlone) {
  const Daemon daemon(
      {"--maxmemory-policy", "allkeys-lfu", "--lfu-log-factor", "0", "--lfu-decay-time", "0"});
  const Client client = *Client::open({.socket = daemon.socket(), .timeout = kPatience});
  require(client.set("quiet", "v") && client.set("recorded", "v"), "set");
  const auto counter_after_reads = [&](const char* key) {
    for (int i = 0; i < 20; ++i) require(static_cast<bool>(client.get(key)), "get");
    return client.command({"object", "freq", key})->integer();
  };
  const int64_t usual = counter_after_reads("quiet");
  ASSERT_GT(usual, 20);
  ManualRecorder recorder(daemon);
  for (size_t i = 0; i < shm::kReportWords / 3; ++i) require(!client.get("none"), "miss");
  EXPECT_EQ(counter_after_reads("recorded"), usual);
  recorder.finish();
  EXPECT_GT(recorder.lost, 20);
}

TEST(Recordings, GoOnWithoutAClientWhoseReportsAreGarbled) {
  using Report = shm::AccessReport;
  const auto push = [](Report report, size_t words) {
    return [=](shm::RecordingSlot& slot) {
      std::array<uint64_t, 64> packed{};
      std::memcpy(packed.data(), &report, sizeof report);
      slot.reports.push(packed.data(), words);
    };
  };
  const std::vector<std::function<void(shm::RecordingSlot&)>> faults = {
      push({}, 2),
      push({.key_size = 9}, 4),
      push({.key_size = 257}, 36),
      push({.database = 16}, 3),
      push({.size = UINT32_MAX}, 3),
      push({.kind = Report::kFlush}, 3),
      [](shm::RecordingSlot& slot) { slot.lost = UINT64_MAX; },
      [](shm::RecordingSlot& slot) { std::memset(static_cast<void*>(&slot.reports), 0x5a, 8); }};
  const Daemon daemon;
  const Handle client = daemon.connect();
  Opening opening;
  opening.hello.features = shm::kClientFeatures;
  opening.size = shm::channel_size(shm::kClientFeatures);
  for (const auto& garble : faults) {
    const RawClient raw(daemon, opening);
    ManualRecorder recorder(daemon);
    garble(shm::recording_slot_in(raw.channel(), shm::kClientFeatures, 0));
    get(client, "key");
    recorder.finish();
    EXPECT_EQ(recorder.garbled_clients, 1) << &garble - faults.data();
    EXPECT_EQ(recorder.reports, (decltype(recorder.reports){{"miss key", 1}}));
    EXPECT_EQ(raw.ask({.number = 1, .op = shm::Op::kPing}), shm::Status::kOk);
  }
}

}  // namespace
}  // namespace larder::test
