// One command's edits of one collection, inside a transaction or not.
//
//   Editor editor(operations, key, entry, Type::kSet);
//   editor->put("member");
//   const Reply reply = editor.commit(kSaddEvent);
//
// Nothing changes without the commit. That may fail, or be unfinished so that the command is run
// again, so a command does nothing else that lasts before it has succeeded.
#pragma once

#include "daemon/commands/operations.hpp"

namespace larder::commands {

class Editor {
 public:
  // `entry` is the key's, and has this type or is absent. Given an absent one for a key that
  // exists, it makes a new collection with no TTL to take that key's place. One command has at most
  // one editor for each key.
  Editor(Operations& operations, const store::Key& key, const Entry& entry, shm::Type type);
  Editor(const Editor&) = delete;
  Editor& operator=(const Editor&) = delete;
  ~Editor();

  // It can be read too, and shows the edits so far.
  store::Revision& operator*() const { return *revision_; }
  store::Revision* operator->() const { return revision_.get(); }
  // Removes members by position. The cost follows those that go, or those that stay if copying
  // them is quicker and there is room.
  void remove_range(size_t first, size_t count);
  void keep_range(size_t first, size_t count);

  // A collection that is left empty is deleted. A new one may have been made from `sources`.
  Reply commit(const store::Event& event, std::span<const store::Key> sources = {});
  // Two keys at once. Their events are announced in this order.
  static Reply commit(Editor& first, const store::Event& first_event, Editor& second,
                      const store::Event& second_event);
  // Why the collection cannot be stored under this key, if it cannot.
  std::optional<Reply> fault_under(const store::Key& key) const;

 private:
  struct Range {
    size_t first;
    size_t count;
  };

  // A sorted set has each name in two trees.
  uint64_t copies_of_names() const { return revision_->type() == shm::Type::kSortedSet ? 2 : 1; }
  // As Revision::edit_bytes() counts them.
  uint64_t most_bytes_in_copy() const;
  bool should_copy(size_t going, std::initializer_list<Range> staying) const;
  // Goes on with a new revision that has these members of the present one.
  void rebuild_from(const store::Collection& old, std::initializer_list<Range> ranges);
  void give_up_revision();
  store::Change change_for(const store::Event& event);

  Operations& operations_;
  store::Key key_;
  int64_t deadline_;
  bool is_new_;
  std::shared_ptr<store::Revision> revision_;
  // Set while the revision is a transaction's, and the edits after this many are not yet.
  std::optional<size_t> edits_before_;
};

}  // namespace larder::commands
