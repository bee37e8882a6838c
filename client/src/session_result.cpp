#include "client/src/session_result.hpp"

#include "client/src/lists.hpp"

namespace larder::client {
namespace {

void add_node(std::string& nodes, shm::ReplyNode::Kind kind, int64_t number) {
  const shm::ReplyNode node{kind, number};
  nodes += bytes_at(&node, sizeof node);
}

// A list as the array that a command would give.
std::string nodes_of(std::string_view list, bool has_key_facts) {
  std::string nodes;
  int64_t count = 0;
  const auto add_string = [&](std::string_view bytes) {
    add_node(nodes, shm::ReplyNode::kString, std::ssize(bytes));
    nodes += bytes;
    ++count;
  };
  if (has_key_facts) {
    for_each_surveyed(list, [&](const larder_key_info& info) {
      add_string(bytes_at(info.key, info.key_len));
      add_node(nodes, shm::ReplyNode::kInteger, static_cast<int64_t>(info.len));
      add_node(nodes, shm::ReplyNode::kInteger, info.deadline_ms);
      count += 2;
    });
  } else {
    while (const auto element = take_listed(list)) add_string(*element);
  }
  std::string array;
  add_node(array, shm::ReplyNode::kArray, count);
  return array + nodes;
}

}  // namespace

const larder_completion& SessionResult::show() noexcept {
  completion_ = {.tag = tag_,
                 .status = static_cast<larder_status>(outcome_.status),
                 .message = is_failure(outcome_.status) ? outcome_.data.c_str() : "",
                 .value = {"", 0},
                 .integer = outcome_.integer,
                 .deadline_ms = outcome_.deadline,
                 .reply = nullptr};
  if (outcome_.status != Status::kOk) return completion_;
  const char* problem = nullptr;
  try {
    if (!decode()) problem = kUnreadableReply;
  } catch (const std::bad_alloc&) {
    problem = kNoMemoryForReply;
  }
  if (problem != nullptr) {
    completion_.status = LARDER_OUTCOME_UNKNOWN;
    completion_.message = problem;
  }
  return completion_;
}

bool SessionResult::decode() {
  switch (op_) {
    case shm::Op::kCommand:
      reply_ = WholeReply::decode(std::move(outcome_.data));
      completion_.integer = larder_reply_integer(reply_.get());
      break;
    case shm::Op::kScan:
    case shm::Op::kSurvey:
    case shm::Op::kConfigGet:
      reply_ = WholeReply::decode(nodes_of(outcome_.data, op_ == shm::Op::kSurvey));
      break;
    case shm::Op::kPeek: completion_.integer = time_left_ms(outcome_.deadline); return true;
    default:
      const std::string_view part = range_.of(outcome_.data);
      completion_.value = {part.data(), part.size()};
      if (op_ == shm::Op::kGet) completion_.integer = std::ssize(outcome_.data);
      return true;
  }
  completion_.reply = reply_.get();
  return reply_ != nullptr;
}

}  // namespace larder::client
