#include "daemon/commands/slow_log.hpp"

#include <fmt/format.h>

namespace larder::commands {

void SlowLog::add(Line line, Words words, size_t most_lines) {
  constexpr size_t kMostWords = 32;
  constexpr size_t kMostBytes = 128;
  const size_t kept = words.size() > kMostWords ? kMostWords - 1 : words.size();
  for (const std::string_view word : words.first(kept)) {
    std::string& shown = line.words.emplace_back(word.substr(0, kMostBytes));
    if (word.size() > kMostBytes) {
      shown += fmt::format("... ({} more bytes)", word.size() - kMostBytes);
    }
  }
  if (kept < words.size()) {
    line.words.push_back(fmt::format("... ({} more arguments)", words.size() - kept));
  }
  line.id = next_id_++;
  lines_.push_front(std::move(line));
  if (lines_.size() > most_lines) lines_.resize(most_lines);
}

}  // namespace larder::commands
