// Encodes replies, in RESP2 or RESP3.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace larder::resp {

class Output {
 public:
  bool resp3 = false;

  void ok() { bytes_ += "+OK\r\n"; }
  void status(std::string_view text) { line('+', text); }
  // `text` starts with its code: "ERR ...".
  void error(std::string_view text) { line('-', text); }
  void integer(int64_t value) { number(':', value); }
  void bulk(std::string_view bytes);
  // Plain text, which redis-cli prints as it is.
  void verbatim(std::string_view text);
  void null() { bytes_ += resp3 ? "_\r\n" : "$-1\r\n"; }
  void null_array() { bytes_ += resp3 ? "_\r\n" : "*-1\r\n"; }

  // The elements follow each of these.
  void array(size_t size) { number('*', size); }
  void set(size_t size) { number(resp3 ? '~' : '*', size); }
  void push(size_t size) { number(resp3 ? '>' : '*', size); }
  void map(size_t pairs) { resp3 ? number('%', pairs) : array(2 * pairs); }

  template <class Strings>
  void bulks(const Strings& strings) {
    array(strings.size());
    for (const auto& each : strings) bulk(each);
  }

  // Takes all that `other` holds.
  void splice(Output& other);

  // A reply that outgrows kMaxReplySize stops growing, and its end turns it into an error.
  void begin_reply() { reply_start_ = bytes_.size(); }
  void end_reply();
  void cancel_reply() { truncate(reply_start_); }
  bool overflowed() const { return overflowed_; }

  const std::string& bytes() const { return bytes_; }
  void truncate(size_t size);
  void drop_front(size_t size);
  void release_spare_memory();

 private:
  bool has_room(size_t size);
  void line(char marker, std::string_view text);
  template <class Integer>
  void number(char marker, Integer value) {
    append_number(marker, static_cast<int64_t>(value));
  }
  void append_number(char marker, int64_t value);

  std::string bytes_;
  size_t reply_start_ = 0;
  bool overflowed_ = false;
};

}  // namespace larder::resp
