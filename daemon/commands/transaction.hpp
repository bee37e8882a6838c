// The writes of an EXEC or a script, kept in private memory until it ends.
//
// Its commands read through it, and so see their own writes. At the end the sum of those writes
// is one batch, which survives a kill whole or not at all. Until then nothing has changed, so
// giving up costs nothing.
//
// A flush or a swap cannot be in a batch. It divides the transaction into parts, and these are
// committed in order. A flush thus frees its memory before the writes that follow it need any.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <unordered_map>

#include "daemon/commands/entry.hpp"
#include "daemon/commands/request.hpp"
#include "daemon/pubsub/notifier.hpp"

namespace larder::commands {

class Transaction {
 public:
  static constexpr std::string_view kTooLarge =
      "ERR the transaction has passed 200 MiB of keys and values, 256 MiB of messages or 512 MiB "
      "in all, so none of it was applied; split it up";

  // How a database looks from inside the transaction.
  struct Database {
    int stored_as = 0;  // its number in the keyspace, where the swaps have not happened yet
    // If flushed: the index of the first write since. The stored keys and earlier writes are gone.
    std::optional<size_t> flushed_at{};
    int64_t added_keys = 0;
  };
  struct Savepoint {
    std::array<Database, shm::kDatabases> databases;
    size_t writes;
    size_t dividers;
    size_t messages;
    size_t bytes;
    size_t edits;
  };

  Transaction(store::Keyspace& keyspace, pubsub::Notifier& notifier, bool is_journalled);

  // ---- Reading ----

  Entry find(const store::Key& key);
  uint64_t size(int database) const;
  // Which database of the keyspace holds this database's stored keys, given the transaction's
  // swaps. Nothing if the transaction has flushed it.
  std::optional<int> stored_as(int database) const;
  bool has_removed(const store::Key& key) const;
  // Calls visit(key, entry) for each key that is there now, and is not among those stored keys.
  void for_each_added(int database,
                      const std::function<void(std::string_view, const Entry&)>& visit) const;

  // ---- Writing ----

  // Whether an edit of this key may build on the stored collection, or on the revision that find()
  // gives. If not, it must start from a copy, because committing an earlier part of the transaction
  // could invalidate what it builds on.
  bool may_edit_in_place(const store::Key& key) const;
  // Sets `existed` in each change, as a commit would. It keeps a share of each revision, which
  // later commands go on editing.
  void write(std::span<store::Change> batch);
  // Updates the memory counted for one of those revisions. Edits that had no effect or were undone
  // still take memory in it.
  void note_memory(const store::Revision& revision);
  void clear(int database);
  void clear_all();
  void swap(int first, int second);
  // Keyspace events and PUBLISH wait here, so that nobody hears of what does not happen.
  pubsub::HeldMessages& messages() { return messages_; }
  // Of the keys, values and members that it has written so far.
  size_t bytes() const { return bytes_; }
  size_t memory() const;
  bool is_too_large() const;
  // Set if the journal has refused one of the writes, and then nothing is applied. A
  // failing journal still accepts deletes, and the DEL of a key that was to be replaced
  // must not be applied alone.
  std::optional<std::string> refusal;

  // For a script inside an EXEC, which may be stopped while the other commands go on.
  Savepoint save();
  void roll_back(const Savepoint& savepoint);

  // Applies it all, giving each batch to `commit_batch`. The first failure ends it.
  Reply commit(const std::function<Reply(std::span<store::Change>)>& commit_batch);
  // Whether the commit has applied anything. A commit that failed has applied only the parts up to
  // some flush or swap.
  bool has_taken_effect() const { return has_taken_effect_; }

 private:
  static constexpr size_t kNone = SIZE_MAX;

  // What has been done to one key.
  struct Write {
    std::string key;
    uint64_t hash = 0;
    int database = 0;
    int stored_as = 0;
    size_t previous = kNone;  // the key's write in an earlier part, or before a savepoint
    store::Change::Kind kind = store::Change::kRemove;
    bool had_effect = false;
    bool is_superseded = false;
    // Both are null if the key is absent, or has the stored value.
    SharedString value{};
    std::shared_ptr<store::Revision> revision{};
    int64_t deadline = shm::kNoDeadline;
    std::optional<shm::Access> access{};
  };
  // A revision as one command left it.
  struct Edited {
    std::shared_ptr<store::Revision> revision;
    size_t previous;  // the index in `edited_` of the revision's previous state
    size_t edits;
    size_t bytes;
    size_t renamed_bytes;
    size_t memory;
  };
  // A flush or a swap, and how many writes and messages came before it.
  struct Divider {
    size_t writes;
    size_t messages;
    std::function<void()> apply;
  };
  struct NameHash {
    size_t operator()(const store::Key& name) const { return name.hash + name.database; }
  };
  struct SameName {
    bool operator()(const store::Key& one, const store::Key& other) const {
      return one.database == other.database && one.bytes == other.bytes;
    }
  };

  // The key under the number that its database has in the keyspace.
  store::Key name_of(const store::Key& key) const {
    return {databases_[key.database].stored_as, key.bytes, key.hash};
  }
  const Write* last_write(const store::Key& key) const;
  Write& write_for(const store::Key& key);
  void write(store::Change& change);
  void set_value(Write& write, SharedString value);
  void note_edits(const store::Change& change);
  void copy_to(Write& write, const Entry& entry);
  static Entry entry_in(const Write& write);
  void divide(std::function<void()> apply);
  std::vector<store::Change> batch_of(size_t begin, size_t end);

  store::Keyspace& keyspace_;
  pubsub::Notifier& notifier_;
  bool is_journalled_;
  std::array<Database, shm::kDatabases> databases_;
  std::deque<Write> writes_;
  std::unordered_map<store::Key, size_t, NameHash, SameName> last_writes_;  // by name_of()
  size_t first_open_ = 0;  // writes before this index are never changed again
  std::vector<Edited> edited_;
  std::unordered_map<const store::Revision*, size_t> last_edited_;
  size_t revision_memory_ = 0;
  // The size of the collections that the transaction renames or moves. They take no memory here,
  // but a journal records them whole.
  size_t renamed_bytes_ = 0;
  std::vector<Divider> dividers_;
  pubsub::HeldMessages messages_;
  size_t bytes_ = 0;  // of keys and values
  bool has_taken_effect_ = false;
};

}  // namespace larder::commands
