// Turns a stream of bytes, cut anywhere, into requests: RESP arrays or inline commands.
// It resumes where it stopped, so a request costs the same however many packets bring it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/long_bytes.hpp"
#include "daemon/reply/writer.hpp"

namespace larder::resp {

class Parser {
 public:
  enum class Outcome { kRequest, kIncomplete, kMalformed };

  void feed(std::string_view bytes);

  // A client that is not `trusted` has tighter limits. After kMalformed the stream is useless.
  Outcome next(bool trusted);
  // Never empty. Valid until any other call.
  Words request() const { return words_; }
  // Copies the request, so that its words outlast feed().
  void keep_request();
  // Whether the request is long, and most of the input.
  bool request_is_long() const {
    return input_.size() > kLongBytes && kept_.empty() && 2 * request_size() > input_.size();
  }
  // Hands over the buffer that holds the request. The request's words stay valid for as long as
  // the result is kept.
  SharedString give_up_request();
  const std::string& problem() const { return problem_; }

  // The bytes that no whole request has yet accounted for.
  size_t pending() const { return input_.size() - start_; }
  // How much more input fits before its buffer must grow.
  size_t room() const { return input_.capacity() - input_.size(); }
  size_t memory() const;
  void release_spare_memory();

 private:
  struct Extent {
    uint32_t offset;  // from start_
    uint32_t size;
  };

  size_t request_size() const { return words_.back().end() - words_.front().begin(); }
  Outcome next_inline();
  Outcome next_array(bool trusted);
  bool take_number(std::optional<int64_t>& number);
  std::optional<std::string_view> take_line(char terminator);
  Outcome await_line(std::string_view if_too_long);
  Outcome reject(std::string_view problem);

  std::string input_;
  size_t start_ = 0;     // where the current request starts
  size_t position_ = 0;  // the first byte not yet parsed
  size_t searched_ = 0;  // how many bytes from there are known to hold no line end
  size_t words_expected_ = 0;
  std::optional<size_t> word_size_;
  std::vector<Extent> extents_;
  std::vector<std::string_view> words_;
  std::vector<char> kept_;
  std::string problem_;
};

}  // namespace larder::resp
