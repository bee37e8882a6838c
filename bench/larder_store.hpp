#pragma once

#include "bench/store.hpp"
#include "tests/support/daemon.hpp"

namespace larder::bench {

// Throws unless it is OK.
void check(larder_status status);

// A private larderd, through the C API of the shared library.
class LarderStore final : public DurableStore {
 public:
  // With room for all of `keys`, unless given a maxmemory.
  explicit LarderStore(std::span<const Key> keys, const std::string& persistence = "none",
                       size_t maxmemory = 0, const std::string& policy = "allkeys-lru",
                       test::Flags flags = {});

  static size_t room_for(size_t keys) { return keys * 192 + (size_t{8} << 20); }

  test::Daemon& daemon() { return daemon_; }
  larder_client* client() const { return client_.get(); }
  uint64_t size() const;
  size_t evicted() const { return daemon_.info_number("evicted_keys"); }
  void set(std::string_view key, std::string_view value);
  // Writes keys, numbered from 0, until the cache has to evict. It gives how many it wrote.
  size_t fill();
  // Returns once it is queued.
  void post(const Key& key, int64_t time = kTtl.count(), unsigned flags = 0);
  // Returns once all are applied.
  void post_all(std::span<const Key> keys, int64_t time, unsigned flags = 0);

  std::string name() const override { return "Larder"; }
  size_t get_each(std::span<const Key> keys) override;
  size_t get_batches(std::span<const Key> keys) override;
  size_t memory() override;
  size_t set_each(std::span<const Key> keys) override;
  size_t post_each(std::span<const Key> keys) override;
  pid_t pid() override { return daemon_.process().pid(); }
  void disconnect() override { client_.reset(); }
  void reconnect() override;

  void save() override { check(larder_save(client())); }
  void crash() override { daemon_.kill(); }
  void lose_memory() override;
  void start() override;

 private:
  size_t private_memory();

  test::Daemon daemon_;
  test::Handle client_;
  size_t private_when_empty_;
};

}  // namespace larder::bench
