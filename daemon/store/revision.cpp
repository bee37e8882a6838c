// Turns edits into places in the trees. revision_leaves.cpp changes the leaf at such a place, and
// revision_balance.cpp keeps the trees balanced.
#include "daemon/store/revision.hpp"

#include <algorithm>

#include "base/invariant.hpp"

namespace larder::store {
namespace {

using shm::kNumberStep;

size_t size_of(const Edit& edit) {
  return Revision::bytes_of_edit(edit.name.size(), edit.value.size());
}

}  // namespace

Revision::Revision(const Heap& heap) {
  heap_ = &heap;
  private_nodes_ = &nodes_;
}

// ---- Starting ----

void Revision::start_empty(Type type) {
  type_ = type;
  has_origin_ = false;
  start_ = {};
  start_entries_ = {};
  edits_.clear();
  strings_.release();
  kept_strings_ = 0;
  restart();
}

void Revision::start_from(const Key& origin, const ItemView& head) {
  type_ = head.type();
  has_origin_ = true;
  origin_ = {origin.database, origin_bytes_.assign(origin.bytes), origin.hash};
  origin_deadline_ = head.deadline();
  const bool is_large = shm::is_large(head);
  start_ = is_large ? shm::roots_of(head) : shm::Roots{.members = shm::small_size(head)};
  origin_charge_ = item_charge(head.key_size() + head.value_size()) + start_.charge;
  start_entries_ = is_large ? std::string_view() : shm::small_entries(head);
  edits_.clear();
  strings_.release();
  kept_strings_ = 0;
  restart();
}

void Revision::restart() {
  used_nodes_ = 0;
  unlinked_ = nullptr;
  replaced_.clear();
  replaced_bytes_ = 0;
  edit_bytes_ = 0;
  fault_ = Fault::kNone;
  is_large_ = inherits_parts();
  const auto members = static_cast<uint32_t>(start_.members);
  for (const Tree tree : {shm::kByName, shm::kByOrder}) {
    roots_[tree] = {.members = start_.trees[tree] != 0 ? members : 0, .ref = start_.trees[tree]};
  }
  if (is_large_) return;
  // Compaction may move the head before the revision is built, so copy its entries now.
  Child& root = roots_[shm::main_tree_of(type_)] = new_node(0);
  root.members = nodes_[root.ref]->entries = members;
  nodes_[root.ref]->bytes.insert(0, start_entries_);
}

void Revision::rewind(size_t count) {
  if (count >= edits_.size() && fault_ == Fault::kNone) return;
  edits_.resize(std::min(count, edits_.size()));
  restart();
  for (const Edit& edit : edits_) {
    perform(edit);
    edit_bytes_ += size_of(edit);
  }
}

size_t Revision::memory() const {
  constexpr size_t kUsualNodeSize = 1536;
  return sizeof *this + kept_strings_ + edits_.size() * sizeof(Edit) + used_nodes_ * kUsualNodeSize;
}

// ---- Edits ----

std::string_view Revision::keep(std::string_view bytes) {
  if (bytes.empty()) return {};
  kept_strings_ += bytes.size();
  auto* copy = static_cast<char*>(strings_.allocate(bytes.size(), 1));
  return {copy, bytes.copy(copy, bytes.size())};
}

Revision::Fault Revision::fault_in(const Edit& edit) const {
  if (edit.name.size() > shm::kMaxNameSize) return Fault::kNameTooLong;
  if (edit.value.size() > shm::kMaxValueSize) return Fault::kValueTooLong;
  if (edit_bytes_ + size_of(edit) > kMaxEditBytes) return Fault::kTooManyEdits;
  return size() == shm::kMaxMembers ? Fault::kTooManyMembers : fault_;
}

Revision::Effect Revision::apply(const Edit& edit, const Place* place) {
  if (!edit.removes && (fault_ = fault_in(edit)) != Fault::kNone) return Effect::kNone;
  // Copy the bytes first, since they may lie in a leaf that is about to change.
  const Edit kept{keep(edit.name), keep(edit.value), edit.number, edit.removes};
  const Effect effect = perform(kept, place);
  if (effect == Effect::kNone) return effect;
  edits_.emplace_back(kept).is_new = effect == Effect::kAdded;
  edit_bytes_ += size_of(kept);
  if (edit_bytes_ > kMaxEditBytes) fault_ = Fault::kTooManyEdits;
  return effect;
}

Revision::Effect Revision::perform(const Edit& edit, const Place* place) {
  const Effect effect = type_ == Type::kSortedSet ? edit_score(edit)
                        : type_ != Type::kList    ? edit_by_name(edit)
                        : place != nullptr        ? edit_list(edit, *place)
                                                  : edit_list(edit, place_by_order(edit.number));
  if (!is_large_) {
    const PrivateNode& root = *nodes_[roots_[shm::main_tree_of(type_)].ref];
    if (root.level != 0 || !root.long_strings.empty()) become_large();
  }
  return effect;
}

Revision::Effect Revision::edit_by_name(const Edit& edit) {
  const Place place = place_by_name(edit.name);
  if (edit.removes ? !place.found
                   : place.found && string_in(place.path.leaf, place.value).equals(edit.value)) {
    return Effect::kNone;
  }
  splice(shm::kByName, place, edit);
  return edit.removes ? Effect::kRemoved : place.found ? Effect::kChanged : Effect::kAdded;
}

Revision::Effect Revision::edit_score(const Edit& edit) {
  const Place place = place_by_name(edit.name);
  const uint64_t old_order = place.found ? place.value.score_order() : 0;
  if (edit.removes ? !place.found : place.found && old_order == edit.number) return Effect::kNone;
  if (place.found) {
    splice(shm::kByOrder, is_large_ ? place_by_order(old_order, edit.name) : place,
           {.removes = true});
  }
  if (is_large_) splice(shm::kByName, place, edit);
  if (!edit.removes) splice(shm::kByOrder, place_by_order(edit.number, edit.name), edit);
  return edit.removes ? Effect::kRemoved : place.found ? Effect::kChanged : Effect::kAdded;
}

Revision::Effect Revision::edit_list(const Edit& edit, const Place& place) {
  if (edit.removes && !place.found) return Effect::kNone;
  splice(shm::kByOrder, place, edit);
  return edit.removes ? Effect::kRemoved : place.found ? Effect::kChanged : Effect::kAdded;
}

// A collection never becomes small again, or a size near the limit would make
// every write convert it.
void Revision::become_large() {
  is_large_ = true;
  if (type_ != Type::kSortedSet) return;
  roots_[shm::kByName] = new_node(0);
  for_each([&](const Member& member) {
    const Edit edit{.name = keep(member.name.bytes()), .number = member.number};
    splice(shm::kByName, place_by_name(edit.name), edit);
    return true;
  });
}

void Revision::put_all(const Collection& other, size_t first, size_t count) {
  other.for_each(first, count, Direction::kForward, [&](const Member& member) {
    apply({member.name.bytes(), member.value.bytes(), member.number});
    return fault_ == Fault::kNone;
  });
}

void Revision::remove_range(size_t first, size_t count) {
  for (; count != 0 && fault_ == Fault::kNone; --count) remove_from(place_at(first));
}

void Revision::remove_at(size_t position, const Visit& visit) {
  const Place place = place_at(position);
  visit(member_at(place));
  remove_from(place);
}

void Revision::remove_from(const Place& place) {
  if (type_ == Type::kList) {
    apply({.number = place.number, .removes = true}, &place);
  } else {
    remove(member_at(place).name.bytes());
  }
}

void Revision::replace_at(size_t position, std::string_view value) {
  const Place place = place_at(position);
  apply({.value = value, .number = place.number}, &place);
}

// ---- Numbering a list ----

void Revision::insert_at(size_t position, std::string_view value) {
  if (size() == 0) {
    // The first element gets an unusual number, so that the number is stored. Otherwise removing
    // this element would force the next one to store its number, and a full cache might have no
    // room for that growth.
    apply({.value = value, .number = shm::kNumberBeforeLeaf + 1});
    return;
  }
  const bool is_first = position == 0;
  const bool is_last = position == size();
  Place place = place_at(is_last ? position - 1 : position);
  const uint64_t below = is_first ? 0 : is_last ? place.number : at(position - 1).number;
  const uint64_t above = is_last ? UINT64_MAX : place.number;
  if (above - below < 2) {
    const std::string_view kept = keep(value);
    renumber_around(position);
    if (fault_ == Fault::kNone) insert_at(position, kept);
    return;
  }
  if (!is_first && !is_last) {
    apply({.value = value, .number = below + (above - below) / 2});
    return;
  }
  // At either end of the list the new element goes into its neighbour's leaf, so adjust the
  // neighbour's place instead of searching again.
  if (is_last) {
    place.begin = place.end;
    place.first_long_string += place.long_strings;
    place.number_before = place.number;
  }
  place.found = false;
  place.end = place.begin;
  place.long_strings = 0;
  const uint64_t step = std::min(kNumberStep, (above - below) / 2);
  apply({.value = value, .number = is_last ? below + step : above - step}, &place);
}

// Makes room for an insertion by spreading out the numbers of the nearest elements. The more
// elements that takes, the wider their gaps must be afterwards, which keeps the average cost
// of an insertion logarithmic.
void Revision::renumber_around(size_t position) {
  for (size_t reach = 1, doublings = 0;; reach *= 2, ++doublings) {
    const size_t first = position - std::min(position, reach);
    const size_t end = std::min(position + reach, size());
    const uint64_t below = first == 0 ? 0 : at(first - 1).number;
    const uint64_t above = end == size() ? UINT64_MAX : at(end).number;
    const uint64_t gap = std::min((above - below) / (end - first + 1), kNumberStep);
    if (gap < std::min(uint64_t{4} << doublings / 2, kNumberStep)) continue;

    // Put the new numbers next to a neighbour that keeps its number, so that the unused numbers at
    // either end of the list stay free for pushes.
    const uint64_t span = gap * (end - first + 1);
    uint64_t number = first != 0 ? below : end != size() ? above - span : shm::kNumberBeforeLeaf;
    std::vector<std::string> values;
    for_each(first, end - first, Direction::kForward, [&](const Member& member) {
      values.emplace_back(member.value.bytes());
      return true;
    });
    remove_range(first, end - first);
    for (const std::string& value : values) apply({.value = value, .number = number += gap});
    return;
  }
}

}  // namespace larder::store
