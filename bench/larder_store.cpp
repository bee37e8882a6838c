// Larder, through the C API of the shared library.
#include <larder/larder.h>

#include <filesystem>
#include <stdexcept>

#include "bench/store.hpp"
#include "tests/support/interrupt.hpp"

namespace larder::bench {
namespace {

void check(larder_status status) {
  if (status != LARDER_OK) throw std::runtime_error(larder_last_error());
}

class LarderStore final : public Store {
 public:
  LarderStore(const test::Daemon& daemon, std::span<const Key> keys) : client_(daemon.connect()) {
    for (const Key& key : keys) {
      test::throw_if_interrupted();
      const Value value = value_of(key);
      check(larder_post_set(client_.get(), key.data(), key.size(), value.data(), value.size(),
                            kTtl.count()));
    }
    check(larder_sync(client_.get()));
  }

  larder_client* client() const { return client_.get(); }

  std::string name() const override { return "Larder"; }

  size_t get_each(std::span<const Key> keys) override {
    size_t hits = 0;
    for (const Key& key : keys) {
      Value value;
      size_t len = 0;
      const larder_status status =
          larder_get(client_.get(), key.data(), key.size(), value.data(), value.size(), &len);
      if (status == LARDER_OK && is_value_of(key, value, len)) ++hits;
    }
    return hits;
  }

 private:
  test::Handle client_;
};

class DurableLarder final : public DurableStore {
 public:
  explicit DurableLarder(std::span<const Key> keys)
      : daemon_(larder_flags(keys.size(), "snapshot")), store_(daemon_, keys) {}

  std::string name() const override { return store_.name(); }
  size_t get_each(std::span<const Key> keys) override { return store_.get_each(keys); }

  void save() override { check(larder_save(store_.client())); }
  void crash() override { daemon_.kill(); }
  void lose_memory() override { std::filesystem::remove(daemon_.segment()); }
  // The write goes through the handle that the last daemon served, as a running program's would.
  void start() override {
    daemon_.start();
    check(larder_set(store_.client(), "up", 2, "1", 1, LARDER_NO_TTL));
  }

 private:
  test::Daemon daemon_;
  LarderStore store_;
};

}  // namespace

test::Flags larder_flags(size_t keys, const std::string& persistence) {
  const size_t roomy = keys * 192 + (size_t{8} << 20);
  return {"--maxmemory", std::to_string(roomy), "--maxmemory-policy",
          "allkeys-lru", "--persistence",       persistence};
}

std::unique_ptr<DurableStore> load_durable_larder(std::span<const Key> keys) {
  return std::make_unique<DurableLarder>(keys);
}

std::unique_ptr<Store> load_larder(const test::Daemon& daemon, std::span<const Key> keys) {
  return std::make_unique<LarderStore>(daemon, keys);
}

}  // namespace larder::bench
