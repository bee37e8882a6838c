// One command's edits of one collection, inside a transaction or not.
//
//   Editor editor(operations, key, entry, Type::kSet);
//   editor->put("member");
//   const Reply reply = editor.commit(kSaddEvent);
//
// Nothing changes until the commit. The commit may fail, or be unfinished so that the command is
// run again. A command must therefore have no other lasting effect until its commit has succeeded.
#pragma once

#include "daemon/commands/operations.hpp"

namespace larder::commands {

class Editor {
 public:
  // `entry` is the key's entry, and is either absent or of this type. Passing an absent entry for a
  // key that exists makes a new collection, with no TTL, that replaces the key's value. A command
  // may have at most one editor for each key.
  Editor(Operations& operations, const store::Key& key, const Entry& entry, shm::Type type);
  Editor(const Editor&) = delete;
  Editor& operator=(const Editor&) = delete;
  ~Editor();

  // The revision can be read too, and shows the edits so far.
  store::Revision& operator*() const { return *revision_; }
  store::Revision* operator->() const { return revision_.get(); }
  // These remove members by position. They either remove members one by one or, if that is quicker
  // and there is room, copy the members that stay into a new collection.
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
  // The largest copy that there is room for, in the units of Revision::edit_bytes().
  uint64_t most_bytes_in_copy() const;
  bool should_copy(size_t going, std::initializer_list<Range> staying) const;
  // Replaces the revision with a new one that holds these ranges of `old`.
  void rebuild_from(const store::Collection& old, std::initializer_list<Range> ranges);
  void give_up_revision();
  store::Change change_for(const store::Event& event);

  Operations& operations_;
  store::Key key_;
  int64_t deadline_;
  bool is_new_;
  std::shared_ptr<store::Revision> revision_;
  // Set while the revision belongs to a transaction and this editor has not committed. It is the
  // number of edits that the revision had before; any later ones are undone if there is no commit.
  std::optional<size_t> edits_before_;
};

}  // namespace larder::commands
