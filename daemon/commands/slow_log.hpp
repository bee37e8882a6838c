// The latest commands that took long, for SLOWLOG.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "daemon/reply/writer.hpp"

namespace larder::commands {

class SlowLog {
 public:
  struct Line {
    int64_t unix_seconds = 0;
    int64_t microseconds = 0;
    std::string address;
    std::string client_name;
    int64_t id = 0;
    std::vector<std::string> words{};
  };

  // Gives the line its id, and as much of the words as Redis keeps.
  void add(Line line, Words words, size_t most_lines);
  void clear() { lines_.clear(); }
  // The latest first.
  const std::deque<Line>& lines() const { return lines_; }

 private:
  std::deque<Line> lines_;
  int64_t next_id_ = 0;
};

}  // namespace larder::commands
