#include "tests/store/collection_model.hpp"

namespace larder::unit {
namespace {

using shm::Type;
using store::Cause;
using store::Collection;
using Effect = store::Revision::Effect;

constexpr store::Event kEvent{'g', "edit"};

}  // namespace

support::Members CollectionModel::Value::members() const {
  support::Members members(named.begin(), named.end());
  for (const std::string& element : list) members.emplace_back("", element);
  return members;
}

size_t CollectionModel::largest() const {
  size_t most = 0;
  for (const auto& [name, value] : keys_)
    most = std::max(most, value->named.size() + value->list.size());
  return most;
}

void CollectionModel::on_commit(std::span<const store::Change> batch) {
  if (batch.empty() || batch[0].cause != Cause::kEvicted) return;
  ++evictions;
  const Name name(batch[0].key.database, batch[0].key.bytes);
  has_transaction_ ? evicted_.push_back(name) : void(keys_.erase(name));
}

CollectionModel::Name CollectionModel::any_name() {
  const uint64_t number = random_.below(mix.keys);
  // Some keys leave little room in their item, and some need a chain.
  const size_t padding = number % 8 == 6 ? 3900 : number % 8 == 7 ? 4050 + number : 0;
  return {static_cast<int>(number % 3 == 0), std::to_string(number) + std::string(padding, 'k')};
}

// The same for the same number, while the mix is.
std::string CollectionModel::any_string(uint64_t number) {
  const uint64_t mixed = number * 2654435761 >> 8;
  constexpr std::array<size_t, 4> kLongSizes{248, 250, 700, 9000};
  const bool is_long = mixed % 1000 < mix.long_strings_in_1000;
  if (number == 0) return "";
  return std::to_string(number) +
         std::string(is_long ? kLongSizes[number % 4] + number % 5 : mixed % 30, 'x');
}

void CollectionModel::step() {
  rig_.engine().begin_batch();
  one_in(8) ? transaction(0) : command();
}

void CollectionModel::transaction(int depth) {
  const Keys before = keys_;
  const bool aborts = one_in(depth == 0 ? 10 : 2);
  has_transaction_ = true;
  const auto abort = rig_.commands().transact([&](commands::Transaction&) {
    for (uint64_t left = 1 + random_.below(8); left > 0; --left) {
      depth < 2 && one_in(5) ? transaction(depth + 1) : command();
    }
    return aborts ? commands::Commands::Abort("stopped") : commands::Commands::Abort();
  });
  if (abort) keys_ = before;
  refusals += abort && !aborts;
  if (depth != 0) return;
  has_transaction_ = false;
  // A key that was evicted for the commit is there only if the commit put it.
  for (const Name& name : std::exchange(evicted_, {})) {
    if (!rig_.keyspace().find(key_of(name))) keys_.erase(name);
  }
}

bool CollectionModel::applied(const Reply& reply) {
  EXPECT_TRUE(commands::is_answer(reply) || reply.status == Status::kOutOfMemory) << reply.data;
  refusals += reply.status == Status::kOutOfMemory;
  return reply.status == Status::kOk;
}

void CollectionModel::command() {
  const Name name = any_name();
  if (random_.below(100) >= mix.other_commands_in_100) return edit(name);
  const store::Key key = key_of(name);
  switch (random_.below(8)) {
    case 0:
      if (applied(operations().run({.op = Op::kDelete, .key = key}))) keys_.erase(name);
      break;
    case 1:
      if (applied(operations().run({.op = Op::kSet, .key = key, .value = "string"}))) {
        keys_[name] = std::make_shared<Value>();
      }
      break;
    case 2: return transfer(name, any_name(), Cause::kCopy);
    case 3: return flush_or_swap();
    case 4:
    case 5: return transfer(name, any_name(), Cause::kRename);
    default:
      const int64_t deadline = one_in(4) ? kNoDeadline : rig_.clock.wall_ms + 1'000'000;
      if (applied(operations().expire_if(key, deadline, {}))) {
        std::shared_ptr<Value>& value = keys_.at(name);
        (value = std::make_shared<Value>(*value))->deadline = deadline;
      }
  }
}

void CollectionModel::flush_or_swap() {
  // A transaction that is refused after either has been applied in part.
  if (has_transaction_ && *rig_.settings.maxmemory < 64 * kMiB) return;
  if (one_in(4)) {
    operations().run({.op = Op::kClear, .key = rig_.key("", 1)});
    std::erase_if(keys_, [](const auto& each) { return each.first.first == 1; });
    return;
  }
  const bool swapped = operations().swap(0, 1).status == Status::kOk;
  ASSERT_EQ(swapped, rig_.own_limit(1) == nullptr);
  if (!swapped) return;
  for (const auto& [name, value] : std::exchange(keys_, {}))
    keys_[{1 - name.first, name.second}] = value;
}

void CollectionModel::transfer(const Name& from, const Name& to, Cause cause) {
  const auto source = keys_.find(from);
  const std::shared_ptr<Value> value = source != keys_.end() ? source->second : nullptr;
  if (!applied(operations().transfer(key_of(from), key_of(to), cause, /*replace=*/true))) return;
  ASSERT_NE(value, nullptr);
  if (cause == Cause::kRename) keys_.erase(from);
  keys_[to] = value;
}

void CollectionModel::edit(const Name& name) {
  commands::Entry entry = operations().find(key_of(name));
  ASSERT_EQ(static_cast<bool>(entry), keys_.contains(name));
  const bool is_new = entry.type() == Type::kString;
  const auto value = is_new
                         ? std::make_shared<Value>(Value{static_cast<Type>(1 + random_.below(4))})
                         : std::make_shared<Value>(*keys_.at(name));
  if (is_new) entry = {};
  ASSERT_EQ(entry.deadline(), value->deadline);
  commands::Editor editor(operations(), key_of(name), entry, value->type);
  for (uint64_t left = 1 + random_.below(mix.edits); left > 0; --left) {
    value->type == Type::kList ? edit_list(editor, *value) : edit_named(*editor, *value);
  }
  if (one_in(20)) compare(*editor, *value);
  if (one_in(50) || !applied(editor.commit(kEvent))) return;
  keys_[name] = value;
  if (value->named.empty() && value->list.empty()) keys_.erase(name);
}

void CollectionModel::edit_named(store::Revision& revision, Value& value) {
  const std::string name = any_string(random_.below(mix.names));
  if (random_.below(100) < mix.removals_in_100) {
    if (one_in(2) || value.named.empty()) {
      ASSERT_EQ(revision.remove(name), value.named.erase(name) != 0);
      return;
    }
    const size_t position = random_.below(revision.size());
    ASSERT_EQ(value.named.erase(std::string(revision.at(position).name.bytes())), 1);
    return revision.remove_range(position, 1);
  }
  const double score = static_cast<double>(random_.below(mix.scores)) / 3 - 5;
  const bool has_score = value.type == Type::kSortedSet;
  const std::string text = has_score                  ? std::to_string(shm::order_of_score(score))
                           : value.type == Type::kSet ? ""
                                                      : any_string(random_.below(mix.names));
  const auto old = value.named.find(name);
  const Effect expected = old == value.named.end() ? Effect::kAdded
                          : old->second == text    ? Effect::kNone
                                                   : Effect::kChanged;
  ASSERT_EQ(has_score ? revision.put_score(name, score) : revision.put(name, text), expected);
  value.named[name] = text;
}

void CollectionModel::edit_list(commands::Editor& editor, Value& value) {
  std::deque<std::string>& list = value.list;
  const std::array<size_t, 5> places{0, list.size(), list.size() / 2,
                                     std::min<size_t>(3, list.size()),
                                     random_.below(list.size() + 1)};
  const size_t position = places[random_.below(places.size())];
  const auto place = list.begin() + static_cast<ptrdiff_t>(position);
  const std::string text = any_string(random_.below(mix.names));
  if (random_.below(100) >= mix.removals_in_100) {
    const bool replaces = one_in(10) && position < list.size();
    replaces ? editor->replace_at(position, text) : editor->insert_at(position, text);
    replaces ? void(*place = text) : void(list.insert(place, text));
    return;
  }
  const size_t most = one_in(mix.names) ? list.size() : 1;
  const size_t count = std::min<size_t>(1 + random_.below(most + 1), list.size() - position);
  const auto end = place + static_cast<ptrdiff_t>(count);
  if (most > 1 && one_in(2)) {
    editor.keep_range(position, count);
    list = {place, end};
  } else {
    editor.remove_range(position, count);
    list.erase(place, end);
  }
}

void CollectionModel::compare(const Collection& collection, const Value& value) {
  support::Members seen;
  std::vector<std::pair<double, std::string>> scored;
  const auto add = [&](const store::Member& member) {
    const bool has_score = value.type == Type::kSortedSet;
    seen.emplace_back(member.name.bytes(),
                      has_score ? std::to_string(member.number) : member.value.bytes());
    if (has_score) scored.emplace_back(member.score(), member.name.bytes());
    return true;
  };
  collection.for_each(add);
  ASSERT_TRUE(std::ranges::is_sorted(scored));
  const support::Members all = std::exchange(seen, {});

  const size_t first = random_.below(all.size() + 1);
  const size_t count = random_.below(all.size() - first + 1);
  collection.for_each(first, count, Collection::Direction::kBackward, add);
  ASSERT_TRUE(std::ranges::equal(support::Members(seen.rbegin(), seen.rend()),
                                 std::span(all).subspan(first, count)));

  seen.clear();
  for (uint64_t cursor = 0; (cursor = collection.scan(cursor, add)) != 0;) {
  }
  support::Members listed = all;
  if (value.type != Type::kList) {
    std::ranges::sort(listed);
    std::ranges::sort(seen);
  }
  ASSERT_TRUE(listed == value.members());
  ASSERT_TRUE(seen == listed);
}

testing::AssertionResult CollectionModel::holds() {
  if (rig_.keyspace().size() != keys_.size()) return testing::AssertionFailure() << "stray keys";
  for (const auto& [name, value] : keys_) {
    const commands::Entry entry = operations().find(key_of(name));
    if (!entry || entry.type() != value->type || entry.deadline() != value->deadline ||
        support::stored_members(rig_.memory.segment(), name.first, name.second) !=
            value->members()) {
      return testing::AssertionFailure() << "key " << name.second.substr(0, 10) << " differs";
    }
    if (value->type != Type::kString) compare(operations().collection_of(entry), *value);
  }
  return rig_.audit();
}

}  // namespace larder::unit
