// Random edits of collections, made both in a rig and in standard containers.
#pragma once

#include <deque>
#include <map>

#include "daemon/commands/editor.hpp"
#include "tests/store/rig.hpp"
#include "tests/support/stored_members.hpp"

namespace larder::unit {

class CollectionModel final : private store::Listener {
 public:
  struct Mix {
    uint64_t keys = 8;
    uint64_t names = 300;
    uint64_t edits = 20;  // in one command, at most
    uint64_t removals_in_100 = 30;
    uint64_t long_strings_in_1000 = 10;
    uint64_t scores = 50;
    uint64_t other_commands_in_100 = 10;  // that replace, move or delete a key
  };

  explicit CollectionModel(Rig& rig) : rig_(rig), random_(rig.seed()) { rig.listen(*this); }

  // One command, or a transaction of several.
  void step();
  // Whether the daemon and a reader find exactly the model's keys, and the heap passes its audit.
  testing::AssertionResult holds();

  bool one_in(uint64_t odds) { return random_.below(odds) == 0; }
  size_t largest() const;

  Mix mix;
  uint64_t evictions = 0;
  uint64_t refusals = 0;

 private:
  struct Value {
    shm::Type type = shm::Type::kString;
    std::map<std::string, std::string> named{};
    std::deque<std::string> list{};
    int64_t deadline = kNoDeadline;

    support::Members members() const;
  };
  using Name = std::pair<int, std::string>;
  // Values are shared until they change, so that a transaction can keep the state before it.
  using Keys = std::map<Name, std::shared_ptr<Value>>;

  void on_commit(std::span<const store::Change> batch) override;
  commands::Operations& operations() { return rig_.commands().operations(); }
  store::Key key_of(const Name& name) { return rig_.key(name.second, name.first); }
  Name any_name();
  std::string any_string(uint64_t number);

  void transaction(int depth);
  void command();
  void edit(const Name& name);
  void edit_named(store::Revision& revision, Value& value);
  void edit_list(commands::Editor& editor, Value& value);
  void transfer(const Name& from, const Name& to, store::Cause cause);
  void flush_or_swap();
  bool applied(const Reply& reply);
  void compare(const store::Collection& collection, const Value& value);

  Rig& rig_;
  shm::Random random_;
  Keys keys_;
  bool has_transaction_ = false;
  std::vector<Name> evicted_;  // by the commit in hand
};

}  // namespace larder::unit
