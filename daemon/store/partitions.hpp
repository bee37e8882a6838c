// How maxmemory is divided. A partition is a set of databases that have one limit and one eviction
// policy between them. A database with a limit of its own is a partition by itself. All the other
// databases make up the shared partition, whose limit is what is left of maxmemory.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "shm/segment.hpp"

namespace larder::store {

// A set of small numbers: databases, or partitions.
class NumberSet {
 public:
  class Iterator {
   public:
    explicit constexpr Iterator(uint32_t bits) : bits_(bits) {}
    int operator*() const { return std::countr_zero(bits_); }
    void operator++() { bits_ &= bits_ - 1; }
    bool operator==(const Iterator&) const = default;

   private:
    uint32_t bits_;
  };

  static constexpr NumberSet below(int end) { return {(1U << end) - 1}; }
  static constexpr NumberSet only(int number) { return {1U << number}; }

  bool has(int number) const { return (bits >> number & 1) != 0; }
  bool empty() const { return bits == 0; }
  bool has_several() const { return (bits & (bits - 1)) != 0; }
  void add(int number) { bits |= 1U << number; }
  void remove(int number) { bits &= ~(1U << number); }
  Iterator begin() const { return Iterator(bits); }
  static Iterator end() { return Iterator(0); }
  bool operator==(const NumberSet&) const = default;

  uint32_t bits = 0;
};

using Databases = NumberSet;
inline constexpr Databases kAllDatabases = Databases::below(shm::kDatabases);

// A partition's number is that of its one database, or else this.
inline constexpr int kSharedPartition = shm::kDatabases;
inline constexpr int kPartitions = kSharedPartition + 1;

class Partitions {
 public:
  explicit Partitions(uint64_t maxmemory = 0) : maxmemory_(maxmemory) {}

  uint64_t maxmemory() const { return maxmemory_; }
  void set_maxmemory(uint64_t bytes) { maxmemory_ = bytes; }
  // Takes this much from the shared partition, and gives it to the database alone.
  void set_aside(int database, uint64_t bytes) {
    own_limits_[database] += bytes;
    set_aside_ += bytes;
    shared_.remove(database);
  }
  // Raises maxmemory too, so that no other partition's limit changes.
  void raise_limit(int partition, uint64_t bytes) {
    maxmemory_ += bytes;
    if (partition != kSharedPartition) set_aside(partition, bytes);
  }

  // Whether any database has a limit of its own.
  bool is_divided() const { return shared_ != kAllDatabases; }
  NumberSet all() const { return {shared_.bits ^ NumberSet::below(kPartitions).bits}; }
  int of(int database) const { return shared_.has(database) ? kSharedPartition : database; }
  Databases databases(int partition) const {
    return partition == kSharedPartition ? shared_ : Databases::only(partition);
  }
  uint64_t limit(int partition) const {
    return partition == kSharedPartition ? maxmemory_ - std::min(set_aside_, maxmemory_)
                                         : own_limits_[partition];
  }

 private:
  uint64_t maxmemory_;
  uint64_t set_aside_ = 0;
  Databases shared_ = kAllDatabases;
  std::array<uint64_t, shm::kDatabases> own_limits_{};
};

}  // namespace larder::store
