#include "daemon/resp/output.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/buffers.hpp"
#include "daemon/resp/limits.hpp"

namespace larder::resp {

void Output::bulk(std::string_view bytes) {
  if (!has_room(bytes.size())) return;
  number('$', bytes.size());
  bytes_.append(bytes).append("\r\n");
}

void Output::verbatim(std::string_view text) {
  if (!resp3) return bulk(text);
  constexpr std::string_view kFormat = "txt:";
  if (!has_room(text.size())) return;
  number('=', kFormat.size() + text.size());
  bytes_.append(kFormat).append(text).append("\r\n");
}

void Output::splice(Output& other) {
  overflowed_ |= other.overflowed_;
  if (has_room(other.bytes_.size())) bytes_ += other.bytes_;
  other.truncate(0);
}

void Output::end_reply() {
  if (!overflowed_) return;
  cancel_reply();
  error("ERR the command ran, but its reply is larger than 256 MiB; ask for less at a time");
}

void Output::truncate(size_t size) {
  bytes_.resize(size);
  reply_start_ = size;
  overflowed_ = false;
}

void Output::drop_front(size_t size) {
  bytes_.erase(0, size);
  reply_start_ -= std::min(reply_start_, size);
}

void Output::release_spare_memory() { release_spare(bytes_); }

bool Output::has_room(size_t size) {
  overflowed_ |= bytes_.size() - reply_start_ + size > kMaxReplySize;
  return !overflowed_;
}

void Output::line(char marker, std::string_view text) {
  if (!has_room(text.size())) return;
  bytes_ += marker;
  // The text may quote a client's bytes, which must not end the line.
  for (const char byte : text) bytes_ += byte == '\r' || byte == '\n' ? ' ' : byte;
  bytes_ += "\r\n";
}

void Output::append_number(char marker, int64_t value) {
  if (overflowed_) return;
  std::array<char, 24> text{marker};
  char* end = std::to_chars(&text[1], &text[21], value).ptr;
  *end++ = '\r';
  *end++ = '\n';
  bytes_.append(text.data(), end - text.data());
}

}  // namespace larder::resp
