// The private map, as a contender.
#include <malloc.h>

#include "bench/private_map.hpp"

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
    for (const Key& key : keys) map_.set(text_of(key), text_of(value_of(key)));
    memory_ = allocated() - before;
  }

  std::string name() const override { return PrivateMap::kName; }

  size_t memory() override { return memory_; }

  size_t get_each(std::span<const Key> keys) override {
    size_t hits = 0;
    for (const Key& key : keys) {
      const std::string* value = map_.find(text_of(key));
      if (value != nullptr && copy_and_check(key, value->data(), value->size())) ++hits;
    }
    return hits;
  }

 private:
  PrivateMap map_;
  size_t memory_;
};

}  // namespace

std::unique_ptr<Store> load_map(std::span<const Key> keys) {
  return std::make_unique<MapStore>(keys);
}

}  // namespace larder::bench
