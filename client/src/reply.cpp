#include "client/src/reply.hpp"

#include <cstring>
#include <optional>
#include <span>
#include <string_view>

#include "shm/records.hpp"

namespace larder::client {
namespace {

using shm::ReplyNode;

static_assert(LARDER_REPLY_NULL == int{ReplyNode::kNull} &&
              LARDER_REPLY_INTEGER == int{ReplyNode::kInteger} &&
              LARDER_REPLY_STRING == int{ReplyNode::kString} &&
              LARDER_REPLY_STATUS == int{ReplyNode::kStatus} &&
              LARDER_REPLY_ERROR == int{ReplyNode::kError} &&
              LARDER_REPLY_ARRAY == int{ReplyNode::kArray});

// Takes one value from the front of `data`, but not an array's elements. Empty if it is cut short,
// is of an unknown kind, or claims more than `data` could hold.
std::optional<larder_reply> take_value(std::string_view& data) {
  ReplyNode node{};
  if (data.size() < sizeof node) return std::nullopt;
  std::memcpy(&node, data.data(), sizeof node);
  data.remove_prefix(sizeof node);
  const auto size = static_cast<uint64_t>(node.number);

  larder_reply value;
  switch (node.kind) {
    case ReplyNode::kNull: break;
    case ReplyNode::kInteger: value.integer = node.number; break;
    case ReplyNode::kString:
    case ReplyNode::kStatus:
    case ReplyNode::kError:
      if (size > data.size()) return std::nullopt;
      value.size = static_cast<uint32_t>(size);  // a mailbox counts all the data in 32 bits
      value.bytes = data.data();
      data.remove_prefix(size);
      break;
    case ReplyNode::kArray:
      if (size > data.size() / sizeof node) return std::nullopt;
      value.size = static_cast<uint32_t>(size);
      break;
    default: return std::nullopt;
  }
  value.type = static_cast<larder_reply_type>(node.kind);
  return value;
}

// Empty unless `data` is one whole reply. Nothing is allocated for a size until it has proved true.
std::optional<size_t> count_values(std::string_view data) {
  size_t values = 1;
  for (size_t taken = 0; taken < values; ++taken) {
    const std::optional<larder_reply> value = take_value(data);
    if (!value) return std::nullopt;
    if (value->type == LARDER_REPLY_ARRAY) values += value->size;
  }
  return data.empty() ? std::optional(values) : std::nullopt;
}

}  // namespace

std::unique_ptr<WholeReply> WholeReply::decode(std::string data) {
  const std::optional<size_t> values = count_values(data);
  return std::unique_ptr<WholeReply>(values ? new WholeReply(std::move(data), *values) : nullptr);
}

WholeReply::WholeReply(std::string data, size_t values)
    : data_(std::move(data)), inner_(values - 1) {
  std::string_view rest = data_;
  std::span<larder_reply> unused = inner_;
  // The places that each open array has yet to fill, with the innermost array last.
  std::vector<std::span<larder_reply>> unfilled = {{static_cast<larder_reply*>(this), 1}};
  while (!unfilled.empty()) {
    larder_reply& value = unfilled.back().front();
    unfilled.back() = unfilled.back().subspan(1);
    if (unfilled.back().empty()) unfilled.pop_back();

    value = *take_value(rest);
    if (value.type != LARDER_REPLY_ARRAY || value.size == 0) continue;
    value.elements = unused.data();
    unfilled.push_back(unused.first(value.size));
    unused = unused.subspan(value.size);
  }
}

}  // namespace larder::client
