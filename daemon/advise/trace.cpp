#include "daemon/advise/trace.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

#include "base/string_map.hpp"
#include "base/text.hpp"
#include "config/values.hpp"
#include "daemon/advise/recorded_trace.hpp"
#include "shm/segment.hpp"

namespace larder::advise {
namespace {

constexpr size_t kMaxLineSize = 2 * shm::kMaxKeySize;
constexpr std::string_view kSeparators = ",;\t ";
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

// Without the padding and quotes that a spreadsheet adds.
std::string_view bare(std::string_view field) {
  field = config::trim(field);
  const bool quoted = field.size() >= 2 && field.front() == '"' && field.back() == '"';
  return quoted ? field.substr(1, field.size() - 2) : field;
}

bool has_columns(std::string_view text) {
  const bool one_quoted_field = text.starts_with('"') && text.find('"', 1) == text.size() - 1;
  return !one_quoted_field && text.find_first_of(",;\t") != text.npos;
}

struct SizedKey {
  std::string_view key;
  uint64_t size;
  bool has_more_columns;
};

std::optional<SizedKey> split_size(std::string_view line) {
  size_t cut = line.size();
  // The second try is for a space before the unit.
  for (int tries = 0; tries < 2 && cut != 0; ++tries) {
    cut = line.find_last_of(kSeparators, cut - 1);
    if (cut == std::string_view::npos) break;
    const Result<uint64_t> size = config::parse_size(bare(line.substr(cut + 1)));
    if (!size) continue;
    std::string_view key = config::trim(line.substr(0, cut));
    if (key.ends_with(',') || key.ends_with(';')) key.remove_suffix(1);
    return SizedKey{bare(key), *size, has_columns(key)};
  }
  return std::nullopt;
}

bool is_heading(std::string_view line) {
  std::string letters = to_lower(line);
  std::erase_if(letters,
                [](char c) { return c == '"' || kSeparators.find(c) != kSeparators.npos; });
  return letters == "key" || letters == "keysize";
}

class TraceBuilder {
 public:
  TraceBuilder(Format format, uint32_t value_size, uint64_t memory)
      : detect_(format == Format::kDetect), value_size_(value_size), memory_(memory) {
    trace_.has_sizes = format == Format::kSizes;
  }

  // An error continues "line N ".
  Result<> add_line(std::string_view line) {
    line = config::trim(line);
    if (line.find('\0') != line.npos) return Error{"holds a NUL byte; save the log as UTF-8 text"};
    if (line.find('\r') != line.npos) {
      return Error{"holds a carriage return; end lines with LF or CRLF"};
    }
    if (detect_ && line.starts_with(access_log::kHeadingStart)) {
      return Error{"begins a recording; remove the lines before it"};
    }
    const bool first = trace_.requests.empty();
    if (line.find_first_not_of(kSeparators) == line.npos || (first && is_heading(line))) return {};
    if (!detect_ && !trace_.has_sizes) return add_request(bare(line), value_size_);

    const std::optional<SizedKey> sized = split_size(line);
    if (detect_ && first) trace_.has_sizes = sized.has_value();
    if (sized ? !trace_.has_sizes : trace_.has_sizes || has_columns(line)) {
      return Error{fmt::format(
          "({}) {}; give every line a size, or use --format keys if each whole line is a key",
          quote(line.substr(0, 64)),
          sized ? "ends in a size, but those before it do not" : "does not end in a size")};
    }
    if (!sized) return add_request(bare(line), value_size_);
    if (detect_ && sized->has_more_columns) {
      return Error{
          "has more than two columns; keep only the key and the size, or use --format "
          "sizes if all before the size is the key"};
    }
    return add_request(sized->key, sized->size);
  }

  Result<Trace> finish() && {
    if (trace_.requests.empty()) return Error{"it holds no keys; write one key a line"};
    // "user 17" and "user 18" look like one key whose size keeps changing.
    if (detect_ && 2 * resized_ > trace_.requests.size() - trace_.entries.size()) {
      return Error{
          "most repeated keys change size, so the number may be part of the key; choose "
          "--format keys or --format sizes"};
    }
    return std::move(trace_);
  }

 private:
  Result<> add_request(std::string_view key, uint64_t size) {
    if (key.empty()) return Error{"has an empty key; remove the line"};
    if (key.size() > shm::kMaxKeySize) return Error{"has a key over 64 KiB; use a hash of it"};
    if (size > shm::kMaxValueSize) {
      return Error{
          "has a size over 64 MiB, the limit for a value; remove the line, or use "
          "--format keys if the number is part of the key"};
    }
    auto place = places_.find(key);
    if (place == places_.end()) {
      place = places_.emplace(key, trace_.entries.size()).first;
      trace_.entries.push_back({std::string(key), static_cast<uint32_t>(size)});
      held_ += kBytesPerEntry + 2 * key.size();
    }
    uint32_t& largest = trace_.entries[place->second].value_size;
    resized_ += largest != size;
    largest = std::max(largest, static_cast<uint32_t>(size));
    trace_.requests.push_back(place->second);
    held_ += sizeof(uint32_t);
    if (held_ <= memory_ && trace_.requests.size() <= kMaxRequests) return {};
    return Error{fmt::format("passes the limit of {} requests or {} of memory; shorten the log",
                             kMaxRequests, human_size(memory_))};
  }

  bool detect_;
  uint32_t value_size_;
  uint64_t memory_;
  uint64_t held_ = 0;
  uint64_t resized_ = 0;
  StringMap<uint32_t> places_;
  Trace trace_;
};

}  // namespace

Result<Trace> read_trace(std::istream& input, Format format, uint32_t value_size, uint64_t memory) {
  TraceBuilder builder(format, value_size, memory);
  std::optional<RecordedTraceBuilder> recorded;
  std::vector<char> buffer(kMaxLineSize + 1);
  uint64_t number = 1;
  for (; input.getline(buffer.data(), std::ssize(buffer)); ++number) {
    std::string_view line(buffer.data(), input.gcount() - (input.eof() ? 0 : 1));
    // On any line, since logs get joined.
    if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
    if (number == 1 && line.starts_with(access_log::kHeadingStart)) recorded.emplace(memory);
    const Result<> added = recorded ? recorded->add_line(line) : builder.add_line(line);
    if (!added) {
      return Error{fmt::format("line {} {}", number, added.error().message)};
    }
  }
  if (input.bad()) return Error{describe_errno(errno)};
  if (!input.eof()) {
    return Error{fmt::format("line {} is over 128 KiB; write one key a line", number)};
  }
  return recorded ? std::move(*recorded).finish() : std::move(builder).finish();
}

}  // namespace larder::advise
