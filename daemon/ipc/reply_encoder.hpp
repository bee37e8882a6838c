// Renders the reply to a Redis command for a linked client, as shm::ReplyNodes.
#pragma once

#include "daemon/commands/request.hpp"

namespace larder::ipc {

class ReplyEncoder final : public reply::Buffer {
 public:
  void status(std::string_view text) override { add(Node::kStatus, text); }
  void counted_error(std::string_view text) override { add(Node::kError, text); }
  void integer(int64_t value) override { add(Node::kInteger, value); }
  void bulk(std::string_view bytes) override { add(Node::kString, bytes); }
  void null() override { add(Node::kNull, 0); }
  void array(size_t size) override { add(Node::kArray, static_cast<int64_t>(size)); }

  bool has_room(size_t size) override {
    overflowed_ |= bytes_.size() + sizeof(Node) + size > reply::kMaxSize;
    return !overflowed_;
  }
  size_t position() const override { return bytes_.size(); }
  void rewind(size_t position) override {
    bytes_.resize(position);
    overflowed_ &= position != 0;
  }

  // Ends the reply. Its data lies in `owner`. Clients retry after kUnavailable and kOutOfMemory, so
  // a script that has had an effect gets neither, whatever error it ends with.
  commands::Reply finish(SharedString& owner, bool had_effect) {
    if (overflowed_) {
      rewind(0);
      error(reply::kTooLarge);
    }
    owner = std::make_shared<const std::string>(std::exchange(bytes_, {}));
    const std::string_view nodes = *owner;
    if (nodes.front() != Node::kError) return {.data = nodes};
    const std::string_view text = nodes.substr(sizeof(Node));
    if (had_effect) return commands::failure(shm::Status::kCommandFailed, text);
    return commands::failure(status_of(text), text);
  }

 private:
  using Node = shm::ReplyNode;

  static shm::Status status_of(std::string_view error) {
    if (error.starts_with("OOM ")) return shm::Status::kOutOfMemory;
    if (error.starts_with("MISCONF ")) return shm::Status::kUnavailable;
    return error.starts_with("WRONGTYPE ") ? shm::Status::kWrongType : shm::Status::kCommandFailed;
  }

  void add(Node::Kind kind, int64_t number) {
    const Node node{kind, number};
    if (has_room(0)) bytes_.append(reinterpret_cast<const char*>(&node), sizeof node);
  }
  void add(Node::Kind kind, std::string_view text) {
    if (!has_room(text.size())) return;
    add(kind, std::ssize(text));
    bytes_ += text;
  }

  std::string bytes_;
  bool overflowed_ = false;
};

}  // namespace larder::ipc
