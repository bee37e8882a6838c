// Commands give their replies as typed values, through this interface. RESP, the channel and Lua
// each render them in their own way.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace larder {

// A command's name, and then its arguments.
using Words = std::span<const std::string_view>;

}  // namespace larder

namespace larder::reply {

inline constexpr size_t kMaxSize = size_t{256} << 20;
inline constexpr std::string_view kTooLarge =
    "ERR the command ran, but its reply is larger than 256 MiB; ask for less at a time";

// No function here throws. The types that only RESP3 has are by default given as RESP2 gives them.
class Writer {
 public:
  virtual ~Writer() = default;

  virtual void status(std::string_view text) = 0;
  virtual void ok() { status("OK"); }
  // `text` starts with its code: "ERR ...".
  void error(std::string_view text) {
    if (on_error) on_error(text);
    counted_error(text);
  }
  // For an error that on_error has heard of already.
  virtual void counted_error(std::string_view text) = 0;
  virtual void integer(int64_t value) = 0;
  virtual void bulk(std::string_view bytes) = 0;
  // The same, for a string that the writer may keep instead of copying it.
  virtual void take_bulk(std::string&& bytes) { bulk(bytes); }
  virtual void null() = 0;
  virtual void null_array() { null(); }
  virtual void boolean(bool value) { integer(value ? 1 : 0); }
  // `digits` is the number as Redis prints it.
  virtual void real(std::string_view digits) { bulk(digits); }
  virtual void big_number(std::string_view digits) { bulk(digits); }
  // Text that redis-cli prints as it is. `format` has three letters, such as "txt".
  virtual void verbatim(std::string_view text, std::string_view /*format*/) { bulk(text); }

  // The elements follow each of these.
  virtual void array(size_t size) = 0;
  virtual void set(size_t size) { array(size); }
  virtual void push_message(size_t size) { array(size); }
  virtual void map(size_t pairs) { array(2 * pairs); }
  // An array of pairs, each begun with pair(). RESP2 gives it as one flat array.
  virtual void pairs(size_t count) { array(2 * count); }
  virtual void pair() {}

  // Whether the reply can grow by this much. Once it cannot, the writer drops what follows, and the
  // reply ends as an error.
  virtual bool has_room(size_t size) = 0;

  void count(size_t things) { integer(static_cast<int64_t>(things)); }
  void text(std::string_view lines) { verbatim(lines, "txt"); }
  template <class Strings>
  void bulks(const Strings& strings) {
    array(strings.size());
    for (const auto& each : strings) bulk(each);
  }

  std::function<void(std::string_view text)> on_error;
};

// A writer that keeps the reply until it is sent, and so can take the end of it back.
class Buffer : public Writer {
 public:
  virtual size_t position() const = 0;
  // `position` is within the reply under way.
  virtual void rewind(size_t position) = 0;
};

}  // namespace larder::reply
