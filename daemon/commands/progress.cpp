#include "daemon/commands/progress.hpp"

namespace larder::commands {

bool Progress::resume() {
  if (watching_) {
    // If the key has expired, this deletes it. It cannot expire later in the run, which
    // has a single "now".
    keyspace_.find(source_);
    if (source_changed_) {
      forget_source();
      reservation_.restart();
    }
  }
  return reservation_.advance();
}

SharedString Progress::owner_of(std::string_view bytes) const {
  if (input_ && lies_in(bytes, *input_)) return input_;
  return value_ && lies_in(bytes, *value_) ? value_ : nullptr;
}

void Progress::on_commit(std::span<const store::Change> batch) {
  using store::Change;
  for (const Change& change : batch) {
    const bool in_database = change.key.database == source_.database;
    switch (change.kind) {
      case Change::kPut:
      case Change::kRemove:
        source_changed_ |= in_database && change.key.hash == source_.hash && change.had_effect();
        break;
      case Change::kDeadline: break;  // the last run reads it afresh
      case Change::kClear: source_changed_ |= in_database; break;
      case Change::kSwap:
        source_changed_ |= in_database || change.other_database == source_.database;
    }
  }
}

std::optional<bool> Progress::compare(const store::Key& source, const shm::ItemView& item,
                                      std::string_view value) {
  if (compared_ == value.size()) return true;
  watch(source);
  const size_t end = end_of_slice(compared_, value.size());
  bool broken = false;
  if (!item.matches(item.key_size() + compared_, value.substr(compared_, end - compared_), broken))
    return false;
  compared_ = end;
  return compared_ == value.size() ? std::optional(true) : std::nullopt;
}

void Progress::watch(const store::Key& source) {
  if (std::exchange(watching_, true)) return;
  source_bytes_ = source.bytes;
  source_ = {source.database, source_bytes_, source.hash};
  source_changed_ = false;
  keyspace_.add_listener(*this);
}

void Progress::forget_source() {
  if (!std::exchange(watching_, false)) return;
  keyspace_.remove_listener(*this);
  value_.reset();
  compared_ = 0;
  source_bytes_ = std::string();
}

void Progress::reset() {
  forget_source();
  reservation_.reset();
  throttle_.end_request();
  input_.reset();
  job.reset();
  spent_us = 0;
}

}  // namespace larder::commands
