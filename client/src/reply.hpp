// A command's reply, as a tree that is built and freed without recursion.
#pragma once

#include <larder/larder.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

// One value. It owns nothing, so an element is as good as a whole reply to every accessor.
struct larder_reply {
  larder_reply_type type = LARDER_REPLY_NULL;
  uint32_t size = 0;  // how many bytes or elements
  union {
    int64_t integer = 0;
    const char* bytes;
    const larder_reply* elements;
  };
};

namespace larder::client {

// Both go with OUTCOME_UNKNOWN: any other status would invite the caller to run the command again.
inline constexpr const char* kNoMemoryForReply =
    "the command ran, but this process has no memory for its reply; ask for less";
inline constexpr const char* kUnreadableReply =
    "the command ran, but this library cannot read its reply; use the library of larderd's own "
    "version";

// The outermost value, with the memory that it and all the others point into.
class WholeReply : public larder_reply {
 public:
  // Null unless `data` is exactly one shm::ReplyNode with all that belongs to it.
  static std::unique_ptr<WholeReply> decode(std::string data);

  WholeReply(const WholeReply&) = delete;
  WholeReply& operator=(const WholeReply&) = delete;

 private:
  WholeReply(std::string data, size_t values);

  std::string data_;
  std::vector<larder_reply> inner_;  // each array's elements lie side by side
};

}  // namespace larder::client
