#include "tests/release/client/collections.hpp"

#include <set>

#include "tests/release/client/checks.hpp"

namespace larder::test {
namespace {

std::set<std::string> scan_keys(const Handle& client) {
  std::set<std::string> keys;
  const auto add = [](void* found, const void* key, size_t len) {
    static_cast<std::set<std::string>*>(found)->emplace(static_cast<const char*>(key), len);
  };
  uint64_t cursor = 0;
  do {
    require_ok(larder_scan(client.get(), &cursor, nullptr, 0, 100, add, &keys));
  } while (cursor != 0);
  return keys;
}

void check_absent_locally(const Handle& client, const std::string& key) {
  std::string room(8192, '\0');
  larder_read read{key.data(), key.size(), room.data(), room.size(), 0, 0, LARDER_OK};
  check(get(client, key, room.size()) == kMissing && !exists(client, key));
  check(larder_try_read(client.get(), &read) == LARDER_MISS);
  check(larder_get_many(client.get(), &read, 1) == LARDER_OK && read.status == LARDER_MISS);
}

void check_refused(larder_status status) {
  check(status == LARDER_INVALID_ARGUMENT && contains(larder_last_error(), "WRONGTYPE"),
        larder_strerror(status));
}

void check_refused_by_daemon(const Handle& client, const std::string& key) {
  larder_client* raw = client.get();
  std::string room(8192, '\0');
  const larder_write write = write_of(key, "v");
  check_refused(larder_getdel(raw, key.data(), key.size(), room.data(), room.size(), nullptr));
  check_refused(larder_getex(raw, key.data(), key.size(), 1, 0, room.data(), room.size(), nullptr));
  check_refused(incr(client, key));
  check_refused(larder_set_with(raw, &write, LARDER_IF_EQUAL, "", 0));
  check_refused(del(client, key, LARDER_IF_EQUAL));
  check(larder_set_with(raw, &write, LARDER_IF_ABSENT, nullptr, 0) == LARDER_CONDITION_FAILED);

  // It misses locally, so it would ask for a lease for ever if it were told to look again.
  larder_computation computation{};
  computation.key = key.data();
  computation.key_len = key.size();
  computation.ttl_ms = 1000;
  computation.compute = [](void*, const void**, size_t*) { return 1; };
  check_refused(larder_get_or_compute(raw, &computation));

  require_ok(incr(client, key, 1, LARDER_POST));
  check(larder_sync(raw) == LARDER_INVALID_ARGUMENT);
}

// Enough keys that some share a bucket and a tag with a head whose code is their size.
void check_keys_as_long_as_the_codes(const Handle& client) {
  for (size_t size = 4081; size <= 4094; ++size) {
    std::string key;
    for (int number = 0; number < 500; ++number) {
      key = numbered("h1", number);
      key.resize(size);
      check_absent_locally(client, key);
    }
    require_ok(set(client, key, "string"));
    check(get(client, key) == "string");
    require_ok(del(client, key));
  }
}

}  // namespace

int check_collections(const Handle& client) {
  const std::set<std::string> keys = scan_keys(client);
  check(size_of(client) == keys.size());
  for (const std::string& key : keys) {
    check_absent_locally(client, key);
    check_refused_by_daemon(client, key);
  }
  check_keys_as_long_as_the_codes(client);
  return static_cast<int>(keys.size());
}

}  // namespace larder::test
