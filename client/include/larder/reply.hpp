// A part of larder.hpp: the reply to a command or a script.
#ifndef LARDER_REPLY_HPP
#define LARDER_REPLY_HPP

#include <larder/larder.h>

#include <cstdint>
#include <string_view>
#include <utility>

namespace larder {

// One value of a Reply, which it must not outlive. Asked for what its type does not have, it
// gives zero or nothing.
class ReplyView {
 public:
  ReplyView() = default;
  explicit ReplyView(const larder_reply* value) : value_(value) {}

  larder_reply_type type() const { return larder_reply_type_of(value_); }
  bool is_null() const { return type() == LARDER_REPLY_NULL; }
  int64_t integer() const { return larder_reply_integer(value_); }
  // Of a string, a status or an error.
  std::string_view bytes() const {
    size_t len = 0;
    const char* start = larder_reply_bytes(value_, &len);
    return {start, len};
  }
  // These two are for an array. An element past its end is null.
  size_t size() const { return larder_reply_count(value_); }
  ReplyView operator[](size_t index) const {
    return ReplyView(larder_reply_element(value_, index));
  }

 private:
  friend class Reply;

  const larder_reply* value_ = nullptr;
};

// A whole reply. It may outlive its Client, and is null once moved from.
class Reply : public ReplyView {
 public:
  Reply() = default;
  // Takes over what larder_command() or larder_eval() gave.
  explicit Reply(larder_reply* whole) : ReplyView(whole) {}
  Reply(Reply&& other) noexcept : ReplyView(std::exchange(other.value_, nullptr)) {}
  Reply& operator=(Reply&& other) noexcept {
    Reply taken(std::move(other));
    std::swap(value_, taken.value_);
    return *this;
  }
  ~Reply() { larder_reply_free(const_cast<larder_reply*>(value_)); }
};

}  // namespace larder

#endif  // LARDER_REPLY_HPP
