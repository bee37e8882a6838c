// A part of larder.hpp: buffers for the reads of collections, which grow until the answer fits.
#ifndef LARDER_BUFFERS_HPP
#define LARDER_BUFFERS_HPP

#include <larder/larder.h>

#include <algorithm>
#include <array>
#include <larder/views.hpp>
#include <string>
#include <utility>

namespace larder {

// Before each larder_hmget(): gives each read its part of `buffer`. A part that has been too small
// at least doubles, which bounds the tries even if a writer keeps lengthening the value.
inline void share_out(std::string& buffer, SpanArg<larder_read> reads) {
  size_t size = 0;
  for (larder_read& read : reads) {
    if (read.len > read.cap) read.cap = std::max(read.len, 2 * read.cap);
    size += read.cap;
  }
  buffer.resize(size);
  char* next = buffer.data();
  for (larder_read& read : reads) read.buf = std::exchange(next, next + read.cap);
}

// Holds what larder_hgetall() or larder_smembers() gives.
template <class Element>
class WholeRead {
 public:
  WholeRead() {}  // NOLINT(modernize-use-equals-default): that would let `{}` zero the buffer
  WholeRead(const WholeRead&) = delete;
  WholeRead& operator=(const WholeRead&) = delete;

  // `attempt` takes that function's last five arguments, and calls it.
  template <class Attempt>
  larder_status read(Attempt attempt) {
    for (SpanArg<char> buffer = small_;; buffer = large_) {
      size_t len = 0;
      const larder_status code = attempt(buffer.data(), buffer.size(), &len, &elements_, &count_);
      if (code != LARDER_BUFFER_TOO_SMALL) return code;
      // The margin bounds the tries, even if a writer keeps adding members.
      large_.resize(len + len / 4);
    }
  }
  // None unless the read was OK.
  SpanArg<const Element> elements() const { return {elements_, count_}; }

 private:
  std::array<char, 4096> small_;
  std::string large_;
  const Element* elements_ = nullptr;
  size_t count_ = 0;
};

}  // namespace larder

#endif  // LARDER_BUFFERS_HPP
