#include "daemon/resp/parser.hpp"

#include <fmt/format.h>

#include <cctype>
#include <charconv>
#include <utility>

#include "base/buffers.hpp"
#include "base/text.hpp"
#include "daemon/resp/limits.hpp"
#include "shm/segment.hpp"

namespace larder::resp {
namespace {

bool is_space(char byte) { return std::isspace(static_cast<unsigned char>(byte)) != 0; }

// Consumes what follows a backslash between double quotes.
char unescape(std::string_view& rest) {
  unsigned char code = 0;
  if (rest.size() >= 3 && rest[0] == 'x' &&
      std::from_chars(&rest[1], &rest[1] + 2, code, 16).ptr == &rest[1] + 2) {
    rest.remove_prefix(3);
    return static_cast<char>(code);
  }
  const char letter = rest[0];
  rest.remove_prefix(1);
  const size_t known = std::string_view("nrtba").find(letter);
  return known == std::string_view::npos ? letter : "\n\r\t\b\a"[known];
}

// Consumes one word, quoted as redis-cli quotes, and writes it at `out`. Unquoting only shortens,
// so `out` may trail `rest` in the same buffer. False if the quotes do not balance.
bool take_word(std::string_view& rest, char*& out) {
  char quote = 0;
  while (!rest.empty()) {
    char byte = rest[0];
    rest.remove_prefix(1);
    if (quote == 0) {
      if (is_space(byte)) return true;
      if (byte == '"' || byte == '\'') {
        quote = byte;
        continue;
      }
    } else if (byte == quote) {
      return rest.empty() || is_space(rest[0]);
    } else if (byte == '\\' && !rest.empty() && (quote == '"' || rest[0] == '\'')) {
      byte = unescape(rest);
    }
    *out++ = byte;
  }
  return quote == 0;
}

}  // namespace

void Parser::feed(std::string_view bytes) {
  // Discard the parsed bytes only once they are at least half of the buffer. That keeps the copying
  // for a long backlog linear.
  if (start_ >= pending()) {
    input_.erase(0, start_);
    position_ -= std::exchange(start_, 0);
  }
  input_ += bytes;
}

Parser::Outcome Parser::next(bool trusted) {
  if (!kept_.empty()) [[unlikely]] {
    kept_ = std::vector<char>();
  }
  // Blank lines and empty arrays are skipped.
  for (words_.clear(); words_.empty(); start_ = position_) {
    if (pending() == 0) return Outcome::kIncomplete;
    const Outcome outcome = input_[start_] == '*' ? next_array(trusted) : next_inline();
    if (outcome != Outcome::kRequest) return outcome;
  }
  return Outcome::kRequest;
}

void Parser::keep_request() {
  if (words_.empty() || !kept_.empty()) return;
  const char* start = words_.front().begin();
  // Copy one byte more, since an empty `kept_` means that no request is kept.
  kept_.assign(start, start + request_size() + 1);
  for (std::string_view& word : words_) word = {kept_.data() + (word.begin() - start), word.size()};
}

SharedString Parser::give_up_request() {
  auto whole = std::make_shared<const std::string>(std::move(input_));
  input_ = whole->substr(start_);
  start_ = position_ = 0;
  return whole;
}

Parser::Outcome Parser::next_inline() {
  char* out = input_.data() + position_;
  std::optional<std::string_view> line = take_line('\n');
  if (!line) return await_line("too big inline request");
  while (!line->empty()) {
    if (is_space(line->front())) {
      line->remove_prefix(1);
      continue;
    }
    const char* word = out;
    if (!take_word(*line, out)) return reject("unbalanced quotes in request");
    words_.emplace_back(word, out - word);
  }
  return Outcome::kRequest;
}

Parser::Outcome Parser::next_array(bool trusted) {
  if (words_expected_ == 0) {
    std::optional<int64_t> count;
    if (!take_number(count)) return await_line("too big mbulk count string");
    if (!count || *count > int64_t{kMaxArguments}) return reject("invalid multibulk length");
    if (*count <= 0) return Outcome::kRequest;
    words_expected_ = *count;
    if (!trusted && words_expected_ > kMaxStrangerArguments) {
      return reject("unauthenticated multibulk length");
    }
  }
  while (extents_.size() < words_expected_) {
    if (!word_size_) {
      const char marker = input_[position_];
      std::optional<int64_t> size;
      if (!take_number(size)) return await_line("too big bulk count string");
      if (marker != '$') return reject(fmt::format("expected '$', got '{}'", marker));
      if (!size || *size < 0 || *size > int64_t{shm::kMaxValueSize}) {
        return reject("invalid bulk length");
      }
      word_size_ = *size;
      if (!trusted && *word_size_ > kMaxStrangerArgumentSize) {
        return reject("unauthenticated bulk length");
      }
      if (position_ - start_ + *word_size_ > kMaxRequestSize) {
        return reject("the request is larger than 160 MiB; split it");
      }
    }
    if (const size_t arrived = input_.size() - position_; arrived < *word_size_ + 2) {
      // Reserve room for the whole word, or it would be moved each time the buffer doubled. Do so
      // only once much of it has arrived, since a client can announce any size at no cost.
      if (arrived > kLongBytes) reserve_whole(input_, position_ + *word_size_ + kLongBytes);
      return Outcome::kIncomplete;
    }
    extents_.push_back(
        {static_cast<uint32_t>(position_ - start_), static_cast<uint32_t>(*word_size_)});
    position_ += *word_size_ + 2;
    word_size_.reset();
  }
  for (const auto [offset, size] : extents_) words_.emplace_back(&input_[start_ + offset], size);
  extents_.clear();
  words_expected_ = 0;
  return Outcome::kRequest;
}

// Takes a line that has a marker and then a number. False if the line has yet to end.
[[gnu::always_inline]] inline bool Parser::take_number(std::optional<int64_t>& number) {
  // The fast path. Nearly every number has only a few digits, and finding the line's end and then
  // parsing it would take a quarter of a GET's time. The string's terminating NUL stops this loop
  // at the end of the input.
  const char* const digits = input_.c_str() + position_ + 1;
  if (position_ < input_.size() && digits[-1] != '\r' && *digits != '0') {
    const char* next = digits;
    int64_t value = 0;
    for (; *next >= '0' && *next <= '9' && next - digits < 8; ++next)
      value = value * 10 + *next - '0';
    const size_t after = next + 2 - input_.c_str();
    if (*next == '\r' && next != digits && after <= input_.size()) {
      position_ = after;
      searched_ = 0;
      number = value;
      return true;
    }
  }
  const auto line = take_line('\r');
  if (line && !line->empty()) number = parse_integer(line->substr(1));
  return line.has_value();
}

// As in Redis, the byte after a carriage return is assumed to be a line feed, and is not checked.
std::optional<std::string_view> Parser::take_line(char terminator) {
  const size_t ending = terminator == '\r' ? 2 : 1;
  const std::string_view rest = std::string_view(input_).substr(position_, kMaxLineSize);
  const size_t size = rest.find(terminator, searched_);
  searched_ = std::min(size, rest.size());
  if (searched_ + ending > rest.size()) return std::nullopt;
  searched_ = 0;
  position_ += size + ending;
  return rest.substr(0, size);
}

Parser::Outcome Parser::await_line(std::string_view if_too_long) {
  return input_.size() - position_ < kMaxLineSize ? Outcome::kIncomplete : reject(if_too_long);
}

Parser::Outcome Parser::reject(std::string_view problem) {
  problem_ = problem;
  return Outcome::kMalformed;
}

size_t Parser::memory() const {
  return bytes_held(input_) + bytes_held(extents_) + bytes_held(words_) + bytes_held(kept_);
}

void Parser::release_spare_memory() {
  feed({});
  words_.clear();
  if (!word_size_) release_spare(input_);
  release_spare(extents_);
  release_spare(words_);
}

}  // namespace larder::resp
