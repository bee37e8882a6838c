#include "daemon/upstream/reply_parser.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace larder::upstream {
namespace {

constexpr std::string_view kTextMarkers = "+-,(";
constexpr std::string_view kOtherMarkers = ":$=!_#*~%>|";
constexpr size_t kMaxNumberLine = 24;
constexpr int64_t kMaxCount = int64_t{1} << 32;
constexpr std::string_view kLineEnd = "\r\n";
constexpr size_t kFormatSize = 4;  // "txt:"

bool has(std::string_view markers, char marker) {
  return markers.find(marker) != std::string_view::npos;
}

}  // namespace

ReplyParser::Outcome ReplyParser::next(std::string_view& input, Value& reply) {
  Outcome outcome = Outcome::kIncomplete;
  while (outcome == Outcome::kIncomplete && !input.empty()) {
    outcome = string_lacks_ != 0 ? take_string(input, reply) : take_line(input, reply);
    // An invalidation or a message cannot be skipped, since no error can take its place.
    if (is_push_ && to_skip_) return Outcome::kMalformed;
  }
  return outcome;
}

ReplyParser::Outcome ReplyParser::take_line(std::string_view& input, Value& reply) {
  if (marker_ == 0) {
    marker_ = input.front();
    input.remove_prefix(1);
    if (!has(kTextMarkers, marker_) && !has(kOtherMarkers, marker_)) return Outcome::kMalformed;
  }
  const size_t end = input.find('\n');
  const std::string_view part = input.substr(0, end);
  input.remove_prefix(std::min(part.size() + 1, input.size()));
  const bool is_text = has(kTextMarkers, marker_);
  if (!is_text && line_.size() + part.size() > kMaxNumberLine) return Outcome::kMalformed;
  if (!is_text || charge(part.size())) line_ += part;
  if (end == std::string_view::npos) return Outcome::kIncomplete;

  if (!is_text || !to_skip_) {
    if (!line_.ends_with('\r')) return Outcome::kMalformed;
    line_.pop_back();
  }
  const Outcome outcome = on_line(std::exchange(marker_, 0), reply);
  line_ = std::string();
  return outcome;
}

ReplyParser::Outcome ReplyParser::on_line(char marker, Value& reply) {
  switch (marker) {
    case '+': return add({Value::kStatus, 0, std::move(line_)}, reply);
    case '-': return add({Value::kError, 0, std::move(line_)}, reply);
    case ',': return add({Value::kReal, 0, std::move(line_)}, reply);
    case '(': return add({Value::kBigNumber, 0, std::move(line_)}, reply);
    case '_': return add({}, reply);
    case '#': return add({Value::kBoolean, line_ == "t" ? 1 : 0}, reply);
    default: break;
  }
  const std::optional<int64_t> number = parse_integer(line_);
  if (!number) return Outcome::kMalformed;
  if (marker == ':') return add({Value::kInteger, *number}, reply);
  if (*number == -1 && marker == '$') return add({}, reply);
  if (*number == -1 && marker == '*') return add({Value::kNullArray}, reply);
  if (*number < 0 || *number > kMaxCount) return Outcome::kMalformed;
  const auto count = static_cast<uint64_t>(*number);
  switch (marker) {
    case '*': return open(Value::kArray, count, /*is_attribute=*/false, reply);
    case '~': return open(Value::kSet, count, /*is_attribute=*/false, reply);
    case '%':
    case '|': return open(Value::kMap, 2 * count, /*is_attribute=*/marker == '|', reply);
    case '>':
      if (!open_.empty() || to_skip_) return Outcome::kMalformed;
      is_push_ = true;
      return open(Value::kPush, count, /*is_attribute=*/false, reply);
    default: break;
  }
  if (marker == '=' && count < kFormatSize) return Outcome::kMalformed;
  string_ = {marker == '$' ? Value::kBulk : marker == '=' ? Value::kVerbatim : Value::kError};
  string_lacks_ = count + kLineEnd.size();
  if (count > limits_.string) begin_skipping();
  if (charge(count)) string_.text.reserve(count);
  return Outcome::kIncomplete;
}

ReplyParser::Outcome ReplyParser::take_string(std::string_view& input, Value& reply) {
  if (string_lacks_ > kLineEnd.size()) {
    const std::string_view part = input.substr(0, string_lacks_ - kLineEnd.size());
    if (!to_skip_) string_.text += part;
    input.remove_prefix(part.size());
    string_lacks_ -= part.size();
    return Outcome::kIncomplete;
  }
  if (input.front() != kLineEnd[kLineEnd.size() - string_lacks_]) return Outcome::kMalformed;
  input.remove_prefix(1);
  return --string_lacks_ == 0 ? add(std::move(string_), reply) : Outcome::kIncomplete;
}

// An attribute describes the value after it, and is dropped.
ReplyParser::Outcome ReplyParser::open(Value::Kind kind, uint64_t elements, bool is_attribute,
                                       Value& reply) {
  if (elements == 0) return is_attribute ? Outcome::kIncomplete : add({kind}, reply);
  if (open_.size() == limits_.depth) begin_skipping();
  if (charge(elements * sizeof(Value))) {
    open_.push_back({{kind}, elements, is_attribute});
    open_.back().aggregate.elements.reserve(elements);
  } else {
    to_skip_ = to_skip_.value() + elements - (is_attribute ? 0 : 1);
  }
  return Outcome::kIncomplete;
}

ReplyParser::Outcome ReplyParser::add(Value value, Value& reply) {
  if (to_skip_) {
    if (--*to_skip_ != 0) return Outcome::kIncomplete;
    to_skip_.reset();
    value = {Value::kError, 0, std::string(kSkippedReply)};
  }
  while (!open_.empty()) {
    Open& last = open_.back();
    last.aggregate.elements.push_back(std::move(value));
    if (--last.lacking != 0) return Outcome::kIncomplete;
    value = std::move(last.aggregate);
    const bool was_attribute = last.is_attribute;
    open_.pop_back();
    if (was_attribute) return Outcome::kIncomplete;
  }
  shared_memory_ -= std::exchange(memory_, 0);
  is_push_ = false;
  reply = std::move(value);
  return Outcome::kReply;
}

bool ReplyParser::charge(size_t bytes) {
  const size_t total = memory_ + bytes;
  if (total > limits_.memory ||
      (total > limits_.exempt_memory && shared_memory_ + bytes > limits_.shared_memory)) {
    begin_skipping();
  }
  if (to_skip_) return false;
  memory_ = total;
  shared_memory_ += bytes;
  return true;
}

void ReplyParser::begin_skipping() {
  if (to_skip_) return;
  // Count the values still to come. An open aggregate is itself one of its parent's missing
  // elements, so it must not be counted twice.
  uint64_t values = 1;
  for (const Open& each : open_) values += each.lacking - (each.is_attribute ? 0 : 1);
  to_skip_ = values;
  open_.clear();
  shared_memory_ -= std::exchange(memory_, 0);
}

}  // namespace larder::upstream
