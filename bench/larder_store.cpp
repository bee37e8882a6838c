#include "bench/larder_store.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <stdexcept>

#include "tests/support/interrupt.hpp"

namespace larder::bench {

void check(larder_status status) {
  if (status != LARDER_OK) throw std::runtime_error(larder_last_error());
}

LarderStore::LarderStore(std::span<const Key> keys, const std::string& persistence,
                         size_t maxmemory, const std::string& policy, test::Flags flags)
    : daemon_([&] {
        flags.insert(
            flags.end(),
            {"--maxmemory", std::to_string(maxmemory != 0 ? maxmemory : room_for(keys.size())),
             "--maxmemory-policy", policy, "--persistence", persistence});
        return flags;
      }()),
      client_(daemon_.connect()),
      private_when_empty_(private_memory()) {
  post_all(keys, kTtl.count());
}

uint64_t LarderStore::size() const {
  uint64_t keys = 0;
  check(larder_size(client(), &keys));
  return keys;
}

void LarderStore::set(std::string_view key, std::string_view value) {
  check(larder_set(client(), key.data(), key.size(), value.data(), value.size(), kTtl.count()));
}

size_t LarderStore::fill() {
  constexpr size_t kStep = 20'000;
  size_t written = 0;
  for (; size() == written; written += kStep) post_each(keys_from(written, kStep));
  return written;
}

void LarderStore::post(const Key& key, int64_t time, unsigned flags) {
  const Value value = value_of(key);
  const larder_write write{key.data(), key.size(), value.data(), value.size(), time};
  check(larder_set_with(client(), &write, flags | LARDER_POST, nullptr, 0));
}

void LarderStore::post_all(std::span<const Key> keys, int64_t time, unsigned flags) {
  test::throw_if_interrupted();
  for (const Key& key : keys) post(key, time, flags);
  check(larder_sync(client()));
}

size_t LarderStore::get_each(std::span<const Key> keys) {
  size_t hits = 0;
  for (const Key& key : keys) {
    Value value;
    size_t len = 0;
    const larder_status status =
        larder_get(client(), key.data(), key.size(), value.data(), value.size(), &len);
    if (status == LARDER_OK && is_value_of(key, value, len)) ++hits;
  }
  return hits;
}

size_t LarderStore::get_batches(std::span<const Key> keys) {
  size_t hits = 0;
  std::array<Value, kBatch> values;
  std::array<larder_read, kBatch> reads;
  for (size_t count = 0; !keys.empty(); keys = keys.subspan(count)) {
    count = std::min(kBatch, keys.size());
    for (size_t i = 0; i < count; ++i) {
      reads[i] = {keys[i].data(), sizeof(Key), values[i].data(), sizeof(Value), 0, 0, LARDER_OK};
    }
    check(larder_get_many(client(), reads.data(), count));
    for (size_t i = 0; i < count; ++i) {
      if (reads[i].status == LARDER_OK && is_value_of(keys[i], values[i], reads[i].len)) ++hits;
    }
  }
  return hits;
}

size_t LarderStore::set_each(std::span<const Key> keys) {
  for (const Key& key : keys) set(text_of(key), text_of(value_of(key)));
  return keys.size();
}

size_t LarderStore::post_each(std::span<const Key> keys) {
  post_all(keys, kTtl.count());
  return keys.size();
}

// A handle that is open survives a fork.
void LarderStore::reconnect() {
  if (!client_) client_ = daemon_.connect();
}

size_t LarderStore::private_memory() {
  const std::string status = test::read_file(fmt::format("/proc/{}/status", pid()));
  constexpr std::string_view kField = "RssAnon:";
  return std::stoull(status.substr(status.find(kField) + kField.size())) << 10;
}

// The whole file, and what the daemon has grown by.
size_t LarderStore::memory() {
  return daemon_.info_number("segment_size") + private_memory() - private_when_empty_;
}

void LarderStore::lose_memory() { std::filesystem::remove(daemon_.segment()); }

// The write goes through the handle that the last daemon served, as a running program's would.
void LarderStore::start() {
  daemon_.start();
  check(larder_set(client(), "up", 2, "1", 1, LARDER_NO_TTL));
}

}  // namespace larder::bench
