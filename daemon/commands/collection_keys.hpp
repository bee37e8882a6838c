// How a command gets the collections that its words name, to read or to change them.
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

// Finds the collection whose key is word `index`, and counts an access and a hit or a miss.
// An absent key gives an empty collection. For a key of another type it replies with
// WRONGTYPE and returns nothing.
std::optional<Collection> read_collection(Call& call, Type type, size_t index = 1);

// A key that a command may change. It counts as one access, whether or not the command changes it.
// Finding a key may delete it as expired, which invalidates other entries. So a command with two
// targets looks its second key up once before it constructs the first Target.
class Target {
 public:
  Target(Call& call, Type type, size_t index = 1) : Target(call, type, call.key(index)) {}
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;
  ~Target() { leave_unchanged(); }

  // If so, an error such as WRONGTYPE has been written as the command's reply.
  bool is_refused() const { return !editor_; }
  bool exists() const { return static_cast<bool>(entry_); }

  Editor& editor() { return editor_.value(); }
  store::Revision& operator*() { return *editor(); }
  store::Revision* operator->() { return &*editor(); }

  // Returns whether the command should go on to write its reply. If not, it has either failed or
  // will be run again.
  bool commit(const store::Event& event);
  // The same, for a command that Redis counts as a change only if it has had an effect.
  bool commit_if(bool has_changed, const store::Event& event) {
    return (!has_changed && (*this)->fault() == store::Revision::Fault::kNone) || commit(event);
  }
  static bool commit(Target& first, const store::Event& first_event, Target& second,
                     const store::Event& second_event);
  // The destructor does this too. Call it directly only before committing another key.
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

// For a move whose source is absent; call it before the source's Target is destroyed. The journal
// may lack an earlier move that emptied the source, and must not record the source's removal
// without the destination's new state. See Durability::confirm().
inline void confirm_destination(Call& call) { call.operations.confirm(call.key(2)); }

// Makes `result` the value of the command's first key, or deletes that key if it is empty. Replies
// with its size. `sources` are the keys that it was made from.
void store_result(Call& call, Editor& result, const store::Event& event,
                  std::span<const store::Key> sources);

}  // namespace larder::commands
