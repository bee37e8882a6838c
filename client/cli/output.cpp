#include "client/cli/output.hpp"

#include <cerrno>
#include <cstdio>
#include <string>

#include "base/text.hpp"

namespace larder::cli {

void Output::line(std::string_view text) {
  write(text);
  write({&terminator_, 1});
}

void Output::number(int64_t value) { line(std::to_string(value)); }

void Output::value(std::optional<std::string_view> bytes) {
  if (raw_) {
    write(bytes.value_or(""));
  } else {
    item(bytes);
  }
}

void Output::item(std::optional<std::string_view> bytes) {
  if (raw_) {
    line(bytes.value_or(""));
  } else {
    line(bytes ? quote(*bytes) : "(nil)");
  }
}

Result<> Output::finish() {
  if (error_ == 0 && std::fflush(stdout) != 0) error_ = errno;
  if (error_ != 0) return Error{"cannot write standard output: " + describe_errno(error_)};
  return {};
}

void Output::write(std::string_view bytes) {
  if (error_ != 0 || bytes.empty()) return;
  if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size()) error_ = errno;
}

}  // namespace larder::cli
