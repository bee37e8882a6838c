// How long one client's heavy request keeps another client's small writes waiting.
#include <fmt/format.h>

#include <atomic>
#include <stdexcept>
#include <thread>

#include "bench/latencies.hpp"
#include "bench/pacer.hpp"
#include "bench/rows.hpp"
#include "bench/shared.hpp"

namespace larder::bench::rows {
namespace {

constexpr size_t kMebibyte = size_t{1} << 20;
constexpr Key kHeavyKey = {"the heavy value"};

// A process that makes a small acknowledged write about every 200 us, in a database of its own.
class SmallWriter {
 public:
  explicit SmallWriter(const test::Daemon& daemon)
      : process_(test::Process::fork([&] { return run(daemon); })) {}

  // Returns once the writes are being timed.
  void start() {
    progress_->stage = kWarmingUp;
    if (!test::wait_until([&] { return progress_->stage == kTiming; })) {
      throw std::runtime_error("the small writer did not start");
    }
  }

  // Gives the longest write, in milliseconds.
  double stop() {
    progress_->stage = kStopped;
    if (process_.wait() != 0) throw std::runtime_error("a small write failed");
    return progress_->longest_ms;
  }

 private:
  enum Stage : uint8_t { kWaiting, kWarmingUp, kTiming, kStopped };
  struct Progress {
    std::atomic<Stage> stage;
    double longest_ms;
  };

  int run(const test::Daemon& daemon) {
    const test::Handle client = daemon.connect(1);
    const Key key = key_of(0);
    const Value value = value_of(key);
    const auto write = [&] {
      check(larder_set(client.get(), key.data(), key.size(), value.data(), value.size(),
                       kTtl.count()));
    };
    while (progress_->stage == kWaiting) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    write();  // The first write has to make room for its database.
    progress_->stage = kTiming;
    Pacer pacer(std::chrono::microseconds(200), Pacer::kSleeping);
    Latencies latencies;
    do {
      pacer.wait();
      latencies.time(write);
    } while (progress_->stage != kStopped);
    progress_->longest_ms = latencies.percentile(1) / 1000;
    return 0;
  }

  Shared<Progress> progress_ = share_with_children<Progress>();
  test::Process process_;
};

void expect(bool right, const char* request) {
  if (!right) throw std::runtime_error(fmt::format("{} gave a wrong result", request));
}

// A fresh daemon and its clients. Each scene prepares the cache, times one request and checks it.
// The small writer is forked first, so that no buffer of a scene has to be copied on write.
class HeavyScenes {
 public:
  HeavyScenes(const Options& options, const std::string& persistence)
      : options_(options),
        store_({}, persistence, options.scaled(256 * kMebibyte, 4 * kMebibyte), "allkeys-lru",
               {"--unixsocket", folder_ / "socket"}),
        saves_(persistence != "none") {
    if (!resp_.connect_to(folder_ / "socket")) {
      throw std::runtime_error("larderd refused a Redis client:\n" + store_.daemon().log());
    }
  }

  // The longest small write and the heavy request, in milliseconds.
  const Figures& figures() const { return figures_; }

  void nothing() {
    time([] {});
  }

  void linked_set() {
    fill();
    const std::string value = value_of_size(64);
    time([&] { store_.set(text_of(kHeavyKey), value); });
    expect_stored(value);
  }

  void resp_set() {
    fill();
    const std::string value = value_of_size(64);
    resp_.send("SET", text_of(kHeavyKey), value);
    time_reply();
    expect_stored(value);
  }

  void linked_getex() {
    const std::string value = store_value(64);
    std::string copy(value.size(), '\0');
    time([&] {
      check(larder_getex(store_.client(), kHeavyKey.data(), kHeavyKey.size(), kTtl.count(), 0,
                         copy.data(), copy.size(), nullptr));
    });
    expect(copy == value, "getex");
  }

  void resp_get() {
    const std::string value = store_value(64);
    resp_.send("GET", text_of(kHeavyKey));
    const RedisConnection::Reply reply = time_reply();
    expect(std::string_view(reply->str, reply->len) == value, "GET");
  }

  void append() {
    const std::string value = store_value(60);
    resp_.send("APPEND", text_of(kHeavyKey), "more");
    time_reply();
    expect_stored(value + "more");
  }

  void set_after_flush() {
    fill();
    const std::string value = value_of_size(1);
    time([&] {
      check(larder_clear(store_.client(), LARDER_POST));
      store_.set(text_of(kHeavyKey), value);
    });
    expect(store_.size() == 1, "FLUSHDB");
    expect_stored(value);
  }

  void repeating_mget() {
    constexpr size_t kLongestReply = 256 * kMebibyte;
    const size_t size = store_value(1).size();
    const std::vector<Key> keys(options_.scaled(65'536, 1), kHeavyKey);
    resp_.send_for_keys("MGET", keys);
    const RedisConnection::Reply reply = time_reply();
    // With few --keys the reply is short enough to be sent.
    const bool too_long = keys.size() * (size + std::to_string(size).size() + 5) > kLongestReply;
    expect(too_long ? reply->type == REDIS_REPLY_ERROR : reply->elements == keys.size(), "MGET");
  }

  void set_many() {
    const std::vector<Key> keys = batch_keys();
    std::vector<Value> values(keys.size());
    std::vector<larder_write> writes(keys.size());
    for (size_t i = 0; i < keys.size(); ++i) {
      values[i] = value_of(keys[i]);
      writes[i] = {keys[i].data(), sizeof(Key), values[i].data(), sizeof(Value), kTtl.count()};
    }
    time([&] { check(larder_set_many(store_.client(), writes.data(), writes.size(), 0)); });
    expect(store_.get_each(keys) == keys.size(), "set_many");
  }

  void batch_mget() {
    const std::vector<Key> keys = store_and_send("MGET");
    const RedisConnection::Reply reply = time_reply();
    expect(reply->elements == keys.size(), "MGET");
    for (size_t i = 0; i < keys.size(); ++i) {
      const redisReply& value = *reply->element[i];
      expect(value.type == REDIS_REPLY_STRING && copy_and_check(keys[i], value.str, value.len),
             "MGET");
    }
  }

  void batch_del() {
    const std::vector<Key> keys = store_and_send("DEL");
    expect(time_reply()->integer == std::ssize(keys) && store_.size() == 0, "DEL");
  }

  void del_matching() {
    const std::vector<Key> keys = batch_keys();
    store_.post_each(keys);
    if (saves_) store_.save();
    uint64_t deleted = 0;
    time([&] { check(larder_del_matching(store_.client(), "*", 1, nullptr, 0, &deleted)); });
    expect(deleted == keys.size() && store_.size() == 0, "del_matching");
  }

 private:
  void fill() {
    store_.fill();
    // Otherwise the snapshot that so much journal calls for might be under way in the timed part.
    if (saves_) store_.save();
  }

  // Its bytes vary, so that a piece in the wrong place shows.
  std::string value_of_size(size_t mebibytes) const {
    std::string value(options_.scaled(mebibytes * kMebibyte, 1), '\0');
    std::ranges::generate(
        value, [random = std::minstd_rand()]() mutable { return static_cast<char>(random()); });
    return value;
  }

  std::string store_value(size_t mebibytes) {
    std::string value = value_of_size(mebibytes);
    store_.set(text_of(kHeavyKey), value);
    return value;
  }

  void expect_stored(const std::string& value) {
    std::string copy(value.size(), '\0');
    check(larder_get(store_.client(), kHeavyKey.data(), kHeavyKey.size(), copy.data(), copy.size(),
                     nullptr));
    expect(copy == value, "a write");
  }

  // A request cannot name many more than the default number of keys.
  std::vector<Key> batch_keys() const { return keys_from(0, options_.scaled(Options().keys, 1)); }

  std::vector<Key> store_and_send(std::string_view command) {
    std::vector<Key> keys = batch_keys();
    store_.post_each(keys);
    resp_.send_for_keys(command, keys);
    return keys;
  }

  void time(const std::function<void()>& request) {
    writer_.start();
    const auto start = Clock::now();
    request();
    const double elapsed_ms = nanoseconds_since(start) / 1e6;
    // What the request left for later, such as freeing its buffers, may hold the writer up too.
    std::this_thread::sleep_for(options_.watch() / 5);
    figures_ = {writer_.stop(), elapsed_ms};
  }

  // The request is already formatted, and none of it has been written to the socket.
  RedisConnection::Reply time_reply() {
    RedisConnection::Reply reply(nullptr, freeReplyObject);
    time([&] { reply = resp_.receive_any(); });
    return reply;
  }

  const Options& options_;
  test::Scratch folder_ = test::Scratch::on_disk();
  LarderStore store_;
  bool saves_;
  SmallWriter writer_{store_.daemon()};
  RedisConnection resp_{"larderd"};
  Figures figures_;
};

struct HeavyScene {
  std::string_view name;
  void (HeavyScenes::*run)();
  const char* persistence = "none";
};

constexpr auto kHeavyScenes = std::to_array<HeavyScene>({
    {"no heavy request", &HeavyScenes::nothing},
    {"set of 64 MiB, cache full", &HeavyScenes::linked_set},
    {"SET of 64 MiB, cache full", &HeavyScenes::resp_set},
    {"that set, with a journal", &HeavyScenes::linked_set, "journal"},
    {"that SET, with a journal", &HeavyScenes::resp_set, "journal"},
    {"getex of 64 MiB", &HeavyScenes::linked_getex},
    {"GET of 64 MiB", &HeavyScenes::resp_get},
    {"APPEND to 60 MiB", &HeavyScenes::append},
    {"set of 1 MiB after FLUSHDB", &HeavyScenes::set_after_flush},
    {"MGET of 1 MiB 65,536 times", &HeavyScenes::repeating_mget},
    {"del_matching of 1M keys", &HeavyScenes::del_matching},
    {"that delete, with a journal", &HeavyScenes::del_matching, "journal"},
    {"atomic: set_many, 1M keys", &HeavyScenes::set_many},
    {"atomic: MGET, 1M keys", &HeavyScenes::batch_mget},
    {"atomic: DEL, 1M keys", &HeavyScenes::batch_del},
});

}  // namespace

void holds(Bench& bench) {
  const Options& options = bench.options();
  fmt::print("  Commands in capitals use the Redis protocol. Sizes are {:g}% of those named.\n",
             static_cast<double>(options.scaled(1'000'000, 1)) / 10'000);
  const auto tables = measure_in_turns(kHeavyScenes.size(), bench.few_rounds(), [&](size_t index) {
    const HeavyScene& scene = kHeavyScenes.at(index);
    HeavyScenes scenes(options, scene.persistence);
    (scenes.*scene.run)();
    return scenes.figures();
  });
  print_columns("", "longest wait in ms: median (range)", "the heavy request");
  for (size_t index = 0; index < kHeavyScenes.size(); ++index) {
    print_columns(kHeavyScenes.at(index).name, summarise(tables[0][index], 1),
                  summarise(tables[1][index], 1));
  }
}

}  // namespace larder::bench::rows
