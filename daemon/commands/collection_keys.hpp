// How a command comes by the collections that its words name, to read or to change them.
#pragma once

#include "daemon/commands/call.hpp"
#include "daemon/commands/editor.hpp"

namespace larder::commands {

using shm::Type;
using store::Collection;
using store::Member;
using Direction = Collection::Direction;
using Effect = store::Revision::Effect;

// Members by position.
struct Positions {
  size_t first = 0;
  size_t count = 0;

  // Both ends are included, negative ones count from the back, and what lies outside is left out.
  static Positions between(int64_t start, int64_t stop, size_t size);
  // As many as `count` at the end that `direction` starts from.
  static Positions at_end(Direction direction, uint64_t count, size_t size) {
    count = std::min<uint64_t>(count, size);
    return {direction == Direction::kForward ? 0 : size - count, count};
  }
};

// It counts a hit or a miss, and an access. An absent key is an empty collection. A key of another
// type gives nothing, and the command has then had its reply.
std::optional<Collection> read_collection(Call& call, Type type, size_t index = 1);

// A key that a command may change. It counts as one access, whether or not the command does so.
// Finding a key may expire it and so make other entries stale: a command with two targets finds the
// second key once before it makes the first target.
class Target {
 public:
  Target(Call& call, Type type, size_t index = 1) : Target(call, type, call.key(index)) {}
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;
  ~Target() { leave_unchanged(); }

  // Then the command has had its reply, as it has if the key is of another type.
  bool is_refused() const { return !editor_; }
  bool exists() const { return static_cast<bool>(entry_); }

  Editor& editor() { return editor_.value(); }
  store::Revision& operator*() { return *editor(); }
  store::Revision* operator->() { return &*editor(); }

  // Whether the command may go on to reply. Otherwise it has failed, or will be run again.
  bool commit(const store::Event& event);
  // The same, for a command that Redis counts as a change only if it has had an effect.
  bool commit_if(bool has_changed, const store::Event& event) {
    return (!has_changed && (*this)->fault() == store::Revision::Fault::kNone) || commit(event);
  }
  static bool commit(Target& first, const store::Event& first_event, Target& second,
                     const store::Event& second_event);
  // Needed only before another key is committed.
  void leave_unchanged() {
    if (std::exchange(is_finished_, true)) return;
    call_.operations.touch(entry_);
    if (!is_refused()) call_.operations.confirm(key_);
  }

 private:
  Target(Call& call, Type type, const store::Key& key);

  Call& call_;
  const store::Key key_;
  const Entry entry_;
  bool is_finished_ = false;  // by a commit, or by leave_unchanged()
  std::optional<Editor> editor_;
};

// For a move whose source is absent, before that Target ends. The journal may lack the move that
// emptied the source, and must not be told of its removal alone. See Durability::confirm().
inline void confirm_destination(Call& call) { call.operations.confirm(call.key(2)); }

// Makes `result` the value of the command's first key, or deletes that key if it is empty. Replies
// with its size. `sources` are the keys that it was made from.
void store_result(Call& call, Editor& result, const store::Event& event,
                  std::span<const store::Key> sources);

}  // namespace larder::commands
