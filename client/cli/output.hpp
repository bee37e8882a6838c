#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/result.hpp"

namespace larder::cli {

// Standard output: keys and values as they are (`raw`), or quoted for a terminal.
class Output {
 public:
  Output(bool raw, char terminator) : raw_(raw), terminator_(terminator) {}

  bool is_raw() const { return raw_; }

  // Text that is not the user's data.
  void line(std::string_view text);
  void number(int64_t value);
  // A value that is the whole answer, or a miss. Raw, nothing is added to it.
  void value(std::optional<std::string_view> bytes);
  // One key or value of several, on a line of its own.
  void item(std::optional<std::string_view> bytes);

  // Flushes, and reports the first write that failed.
  Result<> finish();

 private:
  void write(std::string_view bytes);

  bool raw_;
  char terminator_;
  int error_ = 0;
};

}  // namespace larder::cli
