#include "daemon/commands/progress.hpp"

namespace larder::commands {

bool Progress::resume() {
  if (value_) {
    // If the key has expired, this deletes it. The run has one "now", so that cannot happen later.
    keyspace_.find(source_);
    if (source_changed_) {
      forget_value();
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

void Progress::begin_value(const store::Key& source, size_t size) {
  value_ = std::make_shared<std::string>();
  reserve_whole(*value_, size);
  source_bytes_ = source.bytes;
  source_ = {source.database, source_bytes_, source.hash};
  source_changed_ = false;
  keyspace_.add_listener(*this);
}

void Progress::forget_value() {
  if (!value_) return;
  keyspace_.remove_listener(*this);
  value_.reset();
  source_bytes_ = std::string();
}

void Progress::reset() {
  forget_value();
  reservation_.reset();
  input_.reset();
}

}  // namespace larder::commands
