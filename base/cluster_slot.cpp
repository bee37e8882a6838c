#include "base/cluster_slot.hpp"

#include <boost/crc.hpp>

namespace larder {

int slot_of(std::string_view key) {
  // A {tag} stands for the whole key.
  const size_t open = key.find('{');
  const size_t close = key.find('}', open);
  if (close != std::string_view::npos && close > open + 1) {
    key = key.substr(open + 1, close - open - 1);
  }
  boost::crc_optimal<16, 0x1021> crc;
  crc.process_bytes(key.data(), key.size());
  return crc.checksum() % kSlots;
}

}  // namespace larder
