// Encodes replies, in RESP2 or RESP3, and keeps them until they are sent. They lie in blocks, so
// that nothing long is ever moved. A position counts every byte since the first.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <string>
#include <string_view>

#include "base/long_bytes.hpp"

namespace larder::resp {

class Output {
 public:
  bool resp3 = false;
  // If set, gives the string that a long value lies in, or null, so that it need not be copied.
  std::function<SharedString(std::string_view)> owner_of;

  void ok() { tail_ += "+OK\r\n"; }
  void status(std::string_view text) { line('+', text); }
  // `text` starts with its code: "ERR ...".
  void error(std::string_view text) { line('-', text); }
  void integer(int64_t value) { number(':', value); }
  void bulk(std::string_view bytes);
  // Plain text, which redis-cli prints as it is.
  void verbatim(std::string_view text);
  void null() { tail_ += resp3 ? "_\r\n" : "$-1\r\n"; }
  void null_array() { tail_ += resp3 ? "_\r\n" : "*-1\r\n"; }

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
  void begin_reply() { reply_start_ = end(); }
  void end_reply();
  void cancel_reply() { truncate(reply_start_); }
  size_t reply_size() const { return end() - reply_start_; }
  // False, and the reply has overflowed, unless it can grow by this much.
  bool has_room(size_t size);
  bool overflowed() const { return overflowed_; }

  size_t end() const { return tail_start_ + tail_.size(); }
  size_t unsent() const { return end() - sent_; }
  // The first stretch of what is unsent before `position`, and how much of it has now been sent.
  std::string_view next_unsent(size_t position) const;
  void mark_sent(size_t size);
  // Takes back what is unsent from `position` on.
  void truncate(size_t position);

  size_t memory() const;
  void release_spare_memory();

 private:
  void add_block(SharedBytes block);
  void close_tail();
  void line(char marker, std::string_view text);
  template <class Integer>
  void number(char marker, Integer value) {
    append_number(marker, static_cast<int64_t>(value));
  }
  void append_number(char marker, int64_t value);

  std::list<SharedBytes> blocks_;  // the unsent part of each
  size_t block_memory_ = 0;
  std::string tail_;  // follows the blocks
  size_t tail_start_ = 0;
  size_t sent_ = 0;
  size_t reply_start_ = 0;
  bool overflowed_ = false;
};

}  // namespace larder::resp
