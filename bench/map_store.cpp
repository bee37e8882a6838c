// A hash map private to this process: the limit for a cache that is shared.
#include <absl/container/flat_hash_map.h>
#include <malloc.h>

#include "bench/store.hpp"

namespace larder::bench {
namespace {

size_t allocated() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

class MapStore final : public Store {
 public:
  explicit MapStore(std::span<const Key> keys) {
    const size_t before = allocated();
    const int64_t deadline_ms = coarse_now_ms() + kTtl.count();
    for (const Key& key : keys) {
      const Value value = value_of(key);
      map_[std::string(key.data(), key.size())] = {{value.data(), value.size()}, deadline_ms};
    }
    memory_ = allocated() - before;
  }

  std::string name() const override { return "absl::flat_hash_map"; }

  size_t memory() override { return memory_; }

  size_t get_each(std::span<const Key> keys) override {
    size_t hits = 0;
    for (const Key& key : keys) {
      const auto found = map_.find(absl::string_view(key.data(), key.size()));
      if (found == map_.end() || has_expired(found->second.deadline_ms)) continue;
      if (copy_and_check(key, found->second.value.data(), found->second.value.size())) ++hits;
    }
    return hits;
  }

 private:
  struct Entry {
    std::string value;
    int64_t deadline_ms = 0;
  };
  absl::flat_hash_map<std::string, Entry> map_;
  size_t memory_;
};

}  // namespace

std::unique_ptr<Store> load_map(std::span<const Key> keys) {
  return std::make_unique<MapStore>(keys);
}

}  // namespace larder::bench
