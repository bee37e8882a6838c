// Prometheus's text format, version 0.0.4.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace larder::metrics {

struct Label {
  std::string_view name;
  std::string_view value;  // any bytes
};
using Labels = std::initializer_list<Label>;

// Each metric is begun once, and then given all of its samples.
class Page {
 public:
  // The page puts "larder_" before `name`. A name that ends in _total is a counter's, and any other
  // is a gauge's. A metric that gets no sample is left out.
  void begin(std::string_view name, std::string_view help);
  void add(Labels labels, double value);

  // A metric that has one sample, with no labels.
  template <class Number>
  void add(std::string_view name, std::string_view help, Number value) {
    begin(name, help);
    add({}, static_cast<double>(value));
  }

  std::string take() { return std::move(text_); }

 private:
  std::string text_;
  std::string name_;
  std::string heading_;  // the HELP and TYPE lines, until the first sample writes them
};

}  // namespace larder::metrics
