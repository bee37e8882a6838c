#include "daemon/metrics/page.hpp"

#include <fmt/format.h>

#include <iterator>

namespace larder::metrics {
namespace {

// Prometheus rejects a whole page for one label that is not UTF-8, and a terminal obeys control
// characters. So the label's value has \xNN for each byte that is not printable ASCII, and for a
// backslash, which keeps different values different. The format then escapes that backslash.
void append_label_value(std::string& text, std::string_view bytes) {
  for (const char byte : bytes) {
    if (byte == '"') {
      text += "\\\"";
    } else if (byte >= ' ' && byte <= '~' && byte != '\\') {
      text += byte;
    } else {
      fmt::format_to(std::back_inserter(text), "\\\\x{:02x}", static_cast<unsigned char>(byte));
    }
  }
}

}  // namespace

void Page::begin(std::string_view name, std::string_view help) {
  name_ = fmt::format("larder_{}", name);
  heading_ = fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help,
                         name.ends_with("_total") ? "counter" : "gauge");
}

void Page::add(Labels labels, double value) {
  text_ += heading_;
  heading_.clear();
  text_ += name_;
  for (const Label& label : labels) {
    text_ += &label == labels.begin() ? '{' : ',';
    text_.append(label.name) += "=\"";
    append_label_value(text_, label.value);
    text_ += '"';
  }
  fmt::format_to(std::back_inserter(text_), "{} {}\n", labels.size() == 0 ? "" : "}", value);
}

}  // namespace larder::metrics
