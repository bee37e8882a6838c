// What top shows on a terminal.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "client/cli/activity.hpp"

namespace larder::cli {

class Dashboard {
 public:
  // Without `unicode`, graphs are drawn in ASCII.
  explicit Dashboard(bool unicode) : unicode_(unicode) {}

  // `fault` is empty unless the daemon gave no answer.
  void add(const JsonValue& info, Activity activity, std::string fault);
  // No line is wider than `columns`, and none holds a control character.
  std::vector<std::string> lines(size_t columns, size_t rows) const;

 private:
  using Figure = std::optional<double> Sample::*;

  std::string heading() const;
  std::string settings_change() const;
  std::vector<std::string> activity_lines() const;
  // Scaled from zero to `full`, or to the highest figure shown if that is more.
  std::string graph(Figure figure, double full, size_t width) const;

  bool unicode_;
  JsonValue info_;
  Activity latest_;
  std::string fault_;
  std::deque<Sample> history_;
};

}  // namespace larder::cli
