#include "daemon/commands/collection_keys.hpp"

namespace larder::commands {

Positions Positions::between(int64_t start, int64_t stop, size_t size) {
  const auto length = static_cast<int64_t>(size);
  start = start < 0 ? std::max<int64_t>(start + length, 0) : start;
  stop = stop < 0 ? stop + length : std::min(stop, length - 1);
  if (start > stop) return {};
  return {static_cast<size_t>(start), static_cast<size_t>(stop - start + 1)};
}

std::optional<Collection> read_collection(Call& call, Type type, size_t index) {
  const Entry entry = call.operations.access(call.key(index));
  if (!entry || entry.type() == type) return call.operations.collection_of(entry);
  call.out.error(kWrongType);
  return std::nullopt;
}

Target::Target(Call& call, Type type, const store::Key& key)
    : call_(call), key_(key), entry_(call.operations.find(key)) {
  if (entry_ && entry_.type() != type) {
    call.out.error(kWrongType);
    return;
  }
  const Editor& editor = editor_.emplace(call.operations, key, entry_, type);
  // In a transaction the editor may have to start from a copy of the collection. If that copy hit a
  // limit it is incomplete, and must not be read.
  if (editor->fault() != store::Revision::Fault::kNone) {
    call.failed(editor.fault_under(key).value());
    editor_.reset();
  }
}

bool Target::commit(const store::Event& event) {
  is_finished_ = true;
  return !call_.failed(editor().commit(event));
}

bool Target::commit(Target& first, const store::Event& first_event, Target& second,
                    const store::Event& second_event) {
  first.is_finished_ = second.is_finished_ = true;
  return !first.call_.failed(
      Editor::commit(first.editor(), first_event, second.editor(), second_event));
}

void store_result(Call& call, Editor& result, const store::Event& event,
                  std::span<const store::Key> sources) {
  const size_t size = result->size();
  if (!call.failed(result.commit(event, sources))) call.out.count(size);
}

}  // namespace larder::commands
