// Encodes replies, in RESP2 or RESP3, and keeps them until they are sent. They are stored in
// blocks, so that nothing long is ever moved. A position is an offset into everything that has ever
// been written to this Output.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <string>
#include <string_view>

#include "base/long_bytes.hpp"
#include "daemon/reply/writer.hpp"

namespace larder::resp {

class Output final : public reply::Buffer {
 public:
  // For CLIENT LIST. The tail is the buffer that replies are written to, after the full blocks.
  struct Usage {
    size_t tail_capacity;
    size_t tail_peak;  // since spare memory was last released
    size_t unsent_in_tail;
    size_t blocks;
    size_t block_memory;
  };

  bool resp3 = false;
  // If set, gives the string that a long value lies in, or null, so that it need not be copied.
  std::function<SharedString(std::string_view)> owner_of;

  void ok() override { tail_ += "+OK\r\n"; }
  void status(std::string_view text) override { line('+', text); }
  void counted_error(std::string_view text) override { line('-', text); }
  void integer(int64_t value) override { number(':', value); }
  void bulk(std::string_view bytes) override;
  void take_bulk(std::string&& bytes) override;
  void null() override { tail_ += resp3 ? "_\r\n" : "$-1\r\n"; }
  void null_array() override { tail_ += resp3 ? "_\r\n" : "*-1\r\n"; }
  void boolean(bool value) override {
    resp3 ? line('#', value ? "t" : "f") : Buffer::boolean(value);
  }
  void real(std::string_view digits) override { resp3 ? line(',', digits) : bulk(digits); }
  void big_number(std::string_view digits) override { resp3 ? line('(', digits) : bulk(digits); }
  void verbatim(std::string_view text, std::string_view format) override;

  void array(size_t size) override { number('*', size); }
  void set(size_t size) override { number(resp3 ? '~' : '*', size); }
  void map(size_t pairs) override { resp3 ? number('%', pairs) : array(2 * pairs); }
  void pairs(size_t count) override { array(resp3 ? count : 2 * count); }
  void pair() override {
    if (resp3) array(2);
  }
  void push_message(size_t size) override { number(resp3 ? '>' : '*', size); }

  // Takes all that `other` holds.
  void splice(Output& other);

  // A reply that outgrows reply::kMaxSize stops growing, and end_reply() replaces it with an error.
  void begin_reply() { reply_start_ = position(); }
  void end_reply();
  void cancel_reply() { truncate(reply_start_); }
  size_t reply_size() const { return position() - reply_start_; }
  bool has_room(size_t size) override;
  size_t position() const override { return tail_start_ + tail_.size(); }
  void rewind(size_t to) override;

  size_t unsent() const { return position() - sent_; }
  // next_unsent() gives the first contiguous bytes that are unsent, up to the position `limit`.
  // mark_sent() is then told how many of them were sent.
  std::string_view next_unsent(size_t limit) const;
  void mark_sent(size_t size);
  // Takes back what is unsent from this position on.
  void truncate(size_t from);

  Usage usage() const;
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
  size_t tail_peak_ = 0;
  size_t sent_ = 0;
  size_t reply_start_ = 0;
  bool overflowed_ = false;
};

}  // namespace larder::resp
