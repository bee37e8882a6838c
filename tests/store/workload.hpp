// Seeded random operations, with sizes and times that favour the edges.
#pragma once

#include "shm/random.hpp"
#include "tests/store/model.hpp"

namespace larder::unit {

class Workload {
 public:
  struct Shape {
    uint64_t keys = 2000;  // in each database
    uint64_t largest_value = 20'000;
    uint64_t one_large_value_in = 20;
    uint64_t longest_ttl_ms = 5000;
    uint64_t one_flush_in = 4000;
    bool draining = false;  // deletes take the place of most writes
  };

  explicit Workload(uint64_t seed) : random_(seed) {}

  // `contents` lets conditions come true.
  Operation next(const Contents& contents, int64_t now);
  bool one_in(uint64_t odds) { return random_.below(odds) == 0; }
  int64_t below(uint64_t bound) { return static_cast<int64_t>(random_.below(bound)); }

  Shape shape;

 private:
  int database();
  std::string key();
  std::string value();
  int64_t time(uint8_t flags, int64_t now);
  void make_write(Operation& operation, int64_t now);

  shm::Random random_;
};

}  // namespace larder::unit
