// Larder, through the C API of the shared library.
#include <larder/larder.h>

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

}  // namespace

std::unique_ptr<Store> load_larder(const test::Daemon& daemon, std::span<const Key> keys) {
  return std::make_unique<LarderStore>(daemon, keys);
}

}  // namespace larder::bench
