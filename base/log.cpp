#include "base/log.hpp"

#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

namespace larder::log {
namespace {

spdlog::level::level_enum to_spdlog(Level level) {
  static_assert(static_cast<int>(Level::kError) == spdlog::level::err);
  return static_cast<spdlog::level::level_enum>(level);
}

// Writes the syslog priority that sd-daemon(3) expects at the start of a line.
class Priority final : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& message, const std::tm& /*time*/,
              spdlog::memory_buf_t& out) override {
    out.push_back(std::string_view("7764327").at(message.level));
  }
  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<Priority>();
  }
};

bool stderr_is_journal() {
  const char* stream = secure_getenv("JOURNAL_STREAM");
  struct stat status {};
  return stream != nullptr && fstat(STDERR_FILENO, &status) == 0 &&
         fmt::format("{}:{}", status.st_dev, status.st_ino) == stream;
}

}  // namespace

void start() {
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<Priority>('*').set_pattern(
      stderr_is_journal() ? "<%*>%v" : "%Y-%m-%d %H:%M:%S.%e %l: %v");
  spdlog::set_default_logger(spdlog::stderr_logger_mt("larderd"));
  spdlog::set_formatter(std::move(formatter));
}

void set_level(Level lowest) { spdlog::set_level(to_spdlog(lowest)); }

void write(Level level, std::string_view line) {
  // The journal wants a priority on every line.
  while (!line.empty()) {
    const size_t end = std::min(line.find('\n'), line.size());
    spdlog::log(to_spdlog(level), "{}", line.substr(0, end));
    line.remove_prefix(std::min(end + 1, line.size()));
  }
}

}  // namespace larder::log
