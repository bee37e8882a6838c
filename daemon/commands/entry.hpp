#pragma once

#include <optional>
#include <string>

#include "daemon/store/dict.hpp"
#include "daemon/store/revision.hpp"

namespace larder::commands {

// A key's value and deadline, whether they are in the store or a transaction has yet to put them
// there. It is false for an absent key. Like a slot, it is stale after any change.
class Entry {
 public:
  Entry() = default;
  Entry(store::Slot slot, const shm::ItemView& item, int64_t deadline)
      : slot_(slot), item_(item), deadline_(deadline) {}
  Entry(const std::string& written, int64_t deadline) : written_(&written), deadline_(deadline) {}
  Entry(store::Revision& revised, int64_t deadline) : revised_(&revised), deadline_(deadline) {}

  explicit operator bool() const { return item_ || written_ != nullptr || revised_ != nullptr; }
  // kString for an absent key.
  shm::Type type() const {
    return item_ ? item_->type() : revised_ != nullptr ? revised_->type() : shm::Type::kString;
  }
  bool is_collection() const { return type() != shm::Type::kString; }
  int64_t deadline() const { return deadline_; }

  // These two are empty if a transaction holds the value.
  store::Slot slot() const { return slot_; }
  const std::optional<shm::ItemView>& item() const { return item_; }

  // Null unless a transaction holds the collection.
  store::Revision* revision() const { return revised_; }

  // Only for a key that is absent or holds a collection.
  store::Collection collection(const store::Heap& heap) const {
    if (item_) return {heap, *item_};
    if (revised_ == nullptr) return {};
    revised_->link_lone_leaf();
    return static_cast<const store::Collection&>(*revised_);
  }

  // ---- The rest are for a string ----

  size_t size() const { return item_ ? item_->value_size() : written_->size(); }
  // Whether value() has to copy it.
  bool is_in_pieces() const { return item_ && item_->chained(); }
  std::string_view value(std::string& scratch) const {
    return item_ ? item_->value(scratch) : std::string_view(*written_);
  }
  bool has_value(std::string_view wanted) const {
    return item_ ? item_->has_value(wanted) : *written_ == wanted;
  }
  // Appends `size` bytes of the value, from `offset`.
  void append_to(std::string& out, size_t offset, size_t size) const {
    if (!item_) return void(out.append(*written_, offset, size));
    item_->for_each_stretch(item_->key_size() + offset, size,
                            [&](std::string_view bytes) { out += bytes; });
  }

 private:
  store::Slot slot_;
  std::optional<shm::ItemView> item_;
  const std::string* written_ = nullptr;
  store::Revision* revised_ = nullptr;
  int64_t deadline_ = shm::kNoDeadline;
};

}  // namespace larder::commands
