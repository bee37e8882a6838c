// Fetched values that wait for room in the segment, because making it takes more than one turn.
#pragma once

#include <memory>

#include "base/long_bytes.hpp"
#include "base/string_map.hpp"
#include "daemon/commands/engine.hpp"

namespace larder::upstream {

class WaitingCopies {
 public:
  // In all. A value that finds no place here leaves no copy.
  static constexpr size_t kMaxBytes = size_t{256} << 20;

  struct Copy {
    SharedString value;
    int64_t deadline;
  };

  WaitingCopies(commands::Engine& engine, int database) : engine_(engine), database_(database) {}

  // Stores a copy now, or else in later steps, or not at all if there is no room for it.
  void store(std::string_view key, const Copy& copy);
  // Null if none is waiting, or if it has expired.
  const Copy* find(std::string_view key) const;
  void forget(std::string_view key);
  void forget_all();

  bool empty() const { return waiting_.empty(); }
  void step();

 private:
  struct Waiting {
    Copy copy;
    std::unique_ptr<store::Reservation> reservation;
  };

  // False if it needs more turns.
  bool commit(std::string_view key, const Copy& copy, store::Reservation& reservation);

  commands::Engine& engine_;
  const int database_;
  StringMap<Waiting> waiting_;
  size_t bytes_ = 0;
};

}  // namespace larder::upstream
