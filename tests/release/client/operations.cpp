#include "tests/release/client/operations.hpp"

#include <atomic>
#include <map>
#include <set>

#include "tests/release/client/checks.hpp"

namespace larder::test {
namespace {

constexpr int64_t kHourMs = 3'600'000;
constexpr int64_t kYear2100Ms = 4'102'444'800'000;
constexpr int kCallers = 4;

int64_t unix_ms() {
  using namespace std::chrono;
  return duration_cast<milliseconds>(system_clock::now().time_since_epoch()).count();
}

larder_status set_with(const Handle& client, const larder_write& write, unsigned flags,
                       std::string_view expected = "") {
  return larder_set_with(client.get(), &write, flags, expected.data(), expected.size());
}

int64_t deadline_of(const Handle& client, std::string_view key) {
  larder_read read{key.data(), key.size(), nullptr, 0, 0, 0, LARDER_OK};
  require_ok(larder_try_read(client.get(), &read));
  return read.deadline_ms;
}

// A larder_bytes_fn whose context is a std::vector<std::string>.
void collect(void* list, const void* bytes, size_t len) {
  static_cast<std::vector<std::string>*>(list)->emplace_back(static_cast<const char*>(bytes), len);
}

void check_conditions(const Handle& client) {
  check(set_with(client, write_of("k", "a"), LARDER_IF_PRESENT) == LARDER_CONDITION_FAILED);
  check(get(client, "k") == kMissing);
  check(set_with(client, write_of("k", "b"), LARDER_IF_ABSENT) == LARDER_OK);
  check(set_with(client, write_of("k", "c"), LARDER_IF_ABSENT) == LARDER_CONDITION_FAILED);
  check(set_with(client, write_of("k", "d"), LARDER_IF_EQUAL, "c") == LARDER_CONDITION_FAILED);
  check(get(client, "k") == "b");
  check(set_with(client, write_of("k", "e"), LARDER_IF_EQUAL, "b") == LARDER_OK);
  check(get(client, "k") == "e");
  check(set_with(client, write_of("k", "f"), LARDER_IF_PRESENT) == LARDER_OK);
  check(larder_del_with(client.get(), "k", 1, LARDER_IF_EQUAL, "e", 1) == LARDER_CONDITION_FAILED);
  check(get(client, "k") == "f");
  check(larder_del_with(client.get(), "k", 1, LARDER_IF_EQUAL, "f", 1) == LARDER_OK);
  check(!exists(client, "k") && larder_del(client.get(), "k", 1) == LARDER_MISS);
}

// The sizes lie on both sides of the limits of an item, a record, the mailbox and the queue.
void check_sizes(const Handle& client) {
  const std::string binary("k\0\xff", 3);
  for (const std::string& key : {std::string(), binary, std::string(LARDER_MAX_KEY_SIZE, 'k')}) {
    for (const size_t size : {0, 1, 4077, 4078, 32'725, 32'726, 65'504, 65'505, 1'000'000}) {
      const std::string what = numbered(numbered("key size ", key.size()) + ", value size ", size);
      const std::string value = make_checked(key, size + 1, size + kMinCheckedSize).substr(0, size);
      check(set(client, key, value) == LARDER_OK && get(client, key, size) == value, what);
      std::string reply(size, '\0');
      size_t len = 0;
      const auto take = [&](size_t room) {
        return larder_getdel(client.get(), key.data(), key.size(), reply.data(), room, &len);
      };
      if (size > 0) check(take(size - 1) == LARDER_BUFFER_TOO_SMALL && len == size, what);
      check(take(size) == LARDER_OK && len == size && reply == value, what);
      check(!exists(client, key), what);
    }
  }
}

void check_deadlines(const Handle& client) {
  const int64_t before = unix_ms();
  require_ok(set(client, "k", "a", kHourMs));
  // The daemon reads its clock once for a batch of requests, so this leaves a wide margin.
  check(std::abs(deadline_of(client, "k") - before - kHourMs) < kHourMs / 4);
  int64_t left = 0;
  check(larder_ttl(client.get(), "k", 1, &left) == LARDER_OK);
  check(std::abs(left - kHourMs) < kHourMs / 4);

  require_ok(set_with(client, write_of("k", "b", kYear2100Ms), LARDER_DEADLINE));
  require_ok(set_with(client, write_of("k", "c"), LARDER_KEEP_TTL));
  check(get(client, "k") == "c" && deadline_of(client, "k") == kYear2100Ms);
  require_ok(larder_expire(client.get(), "k", 1, kYear2100Ms + 1, LARDER_DEADLINE));
  check(deadline_of(client, "k") == kYear2100Ms + 1);
  char value = 0;
  require_ok(
      larder_getex(client.get(), "k", 1, kYear2100Ms + 2, LARDER_DEADLINE, &value, 1, nullptr));
  check(value == 'c' && deadline_of(client, "k") == kYear2100Ms + 2);
  require_ok(larder_persist(client.get(), "k", 1, 0));
  check(deadline_of(client, "k") == LARDER_NO_TTL);
  check(larder_persist(client.get(), "k", 1, 0) == LARDER_CONDITION_FAILED);

  require_ok(larder_expire(client.get(), "k", 1, 1, 0));
  check(wait_until([&] { return get(client, "k") == kMissing; }));
}

void check_counters(const Handle& client) {
  int64_t sum = 0;
  int64_t deadline = 0;
  check(incr(client, "n", 1, LARDER_IF_PRESENT) == LARDER_MISS);
  require_ok(
      larder_incr_with(client.get(), "n", 1, 5, kYear2100Ms, LARDER_DEADLINE, &sum, &deadline));
  check(sum == 5 && deadline == kYear2100Ms);
  require_ok(larder_incr(client.get(), "n", 1, -(int64_t{1} << 40), kHourMs, &sum));
  check(sum == -1'099'511'627'771 && get(client, "n") == "-1099511627771");
  check(deadline_of(client, "n") == kYear2100Ms);
  require_ok(set(client, "n", "text"));
  check(incr(client, "n") == LARDER_NOT_INTEGER && get(client, "n") == "text");
}

// There are enough keys for the batch to be streamed, and for the table to split.
void check_batches_and_walks(const Handle& client) {
  constexpr size_t kCount = 6000;
  constexpr size_t kRoom = 64;
  std::map<std::string, std::string> keys;
  for (size_t i = 0; i < kCount; ++i) {
    const std::string key = numbered("batch:", i);
    keys[key] = make_checked(key, i, kMinCheckedSize + i % 40);
  }
  const auto deadline_for = [](const std::string& value) {
    return kYear2100Ms + static_cast<int64_t>(value.size());
  };
  std::vector<larder_write> writes;
  std::vector<larder_read> reads;
  std::string room(kCount * kRoom, '\0');
  for (const auto& [key, value] : keys) {
    writes.push_back(write_of(key, value, deadline_for(value)));
    reads.push_back(
        {key.data(), key.size(), &room[reads.size() * kRoom], kRoom, 0, 0, LARDER_MISS});
  }
  require_ok(larder_set_many(client.get(), writes.data(), kCount, LARDER_DEADLINE));
  require_ok(set(client, "unmatched", ""));
  check(size_of(client) == kCount + 1);
  require_ok(larder_get_many(client.get(), reads.data(), kCount));
  for (const larder_read& read : reads) {
    const std::string& value = keys.at({static_cast<const char*>(read.key), read.key_len});
    check(read.status == LARDER_OK && read.deadline_ms == deadline_for(value));
    check(std::string_view(static_cast<const char*>(read.buf), read.len) == value);
  }

  using Facts = std::map<std::string, std::pair<size_t, int64_t>>;
  const auto note = [](void* facts, const larder_key_info* info) {
    const std::string key(static_cast<const char*>(info->key), info->key_len);
    (*static_cast<Facts*>(facts))[key] = {info->len, info->deadline_ms};
  };
  std::vector<std::string> scanned;
  Facts surveyed;
  uint64_t cursor = 0;
  do {
    require_ok(larder_scan(client.get(), &cursor, "batch:*", 7, 500, collect, &scanned));
  } while (cursor != 0);
  do {
    require_ok(larder_survey(client.get(), &cursor, "batch:*", 7, 500, note, &surveyed));
  } while (cursor != 0);
  const std::set<std::string> distinct(scanned.begin(), scanned.end());
  check(distinct.size() == kCount && surveyed.size() == kCount);
  for (const auto& [key, value] : keys) {
    check(distinct.contains(key), key);
    check(surveyed[key] == std::pair(value.size(), deadline_for(value)), key);
  }
}

// Each thread posts enough to go round its queue more than once.
void check_posts(const Handle& client) {
  constexpr int kPosts = 5000;
  in_threads(kCallers, [&](int thread) {
    for (int i = 1; i <= kPosts; ++i) {
      require_ok(post(client, numbered("last:", thread), std::to_string(i)));
      require_ok(incr(client, "sum", 1, LARDER_POST));
    }
  });
  require_ok(larder_sync(client.get()));
  check(get(client, "sum") == std::to_string(kCallers * kPosts));
  for (int thread = 0; thread < kCallers; ++thread)
    check(get(client, numbered("last:", thread)) == std::to_string(kPosts));

  require_ok(post(client, "sum", "text"));
  require_ok(incr(client, "sum", 1, LARDER_POST));
  check(larder_sync(client.get()) == LARDER_NOT_INTEGER);
  check(larder_sync(client.get()) == LARDER_OK && get(client, "sum") == "text");
}

void check_computing(const Handle& client) {
  struct Caller {
    std::atomic<int>& runs;
    std::atomic<int>& waits;
    bool fails = false;
    std::vector<std::string> values{};

    larder_status ask(const Handle& handle) {
      larder_computation work{};
      work.key = "page";
      work.key_len = 4;
      work.ttl_ms = kHourMs;
      work.lease_ms = kHourMs;
      work.context = this;
      // It ends only once another caller has had to wait, so the lease is really contended.
      work.compute = [](void* context, const void** value, size_t* len) {
        Caller& self = *static_cast<Caller*>(context);
        if (self.fails) return 1;
        ++self.runs;
        *value = "computed";
        *len = 8;
        return wait_until([&] { return self.waits > 0; }) ? 0 : 1;
      };
      // Each waiter calls this every 100 ms, and they all give up once their patience is over.
      work.keep_waiting = [](void* context) {
        const int calls = ++static_cast<Caller*>(context)->waits;
        return static_cast<int>(calls < kCallers * kPatience.count() / 100);
      };
      work.on_value = [](void* context, const void* bytes, size_t len) {
        collect(&static_cast<Caller*>(context)->values, bytes, len);
      };
      return larder_get_or_compute(handle.get(), &work);
    }
  };
  std::atomic<int> runs = 0;
  std::atomic<int> waits = 0;
  // Unless this caller's lease is released, the others wait for it in vain.
  check(Caller{runs, waits, true}.ask(client) == LARDER_COMPUTE_FAILED);
  in_threads(kCallers, [&](int) {
    Caller caller{runs, waits};
    require_ok(caller.ask(client));
    check(caller.values == std::vector<std::string>{"computed"});
  });
  check(runs == 1 && get(client, "page") == "computed");
  check(std::abs(deadline_of(client, "page") - unix_ms() - kHourMs) < kHourMs / 4);
}

void check_administration(const Handle& client) {
  require_ok(larder_ping(client.get()));
  require_ok(larder_config_set(client.get(), "hz", "37"));
  std::vector<std::string> texts;
  require_ok(larder_config_get(client.get(), "hz", collect, &texts));
  check(texts == std::vector<std::string>{"hz", "37"});
  check(larder_config_set(client.get(), "no-such-setting", "1") == LARDER_INVALID_ARGUMENT);
  check(contains(larder_last_error(), "no-such-setting"));
  require_ok(larder_save(client.get()));
  require_ok(larder_info(client.get(), "persistence", collect, &texts));
  check(contains(texts.back(), "rdb_saves:1"), texts.back());
}

void check_databases(const Handle& client, const Handle& other) {
  require_ok(set(client, "k", "here"));
  require_ok(set(other, "k", "there"));
  check(get(client, "k") == "here" && get(other, "k") == "there");
  require_ok(larder_clear(client.get(), 0));
  check(get(client, "k") == kMissing && get(other, "k") == "there");
  require_ok(larder_clear_all(client.get(), 0));
  check(get(other, "k") == kMissing && size_of(other) == 0);
}

}  // namespace

void check_operations(const std::string& socket) {
  const Handle client = open_database(socket, 5);
  for (const auto part : {check_conditions, check_sizes, check_deadlines, check_counters,
                          check_batches_and_walks, check_posts, check_computing}) {
    part(client);
    require_ok(larder_clear(client.get(), 0));
  }
  check_administration(client);
  check_databases(client, open_database(socket, 15));
}

}  // namespace larder::test
