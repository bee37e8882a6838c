#include "daemon/pubsub/notifier.hpp"

#include <fmt/format.h>

namespace larder::pubsub {
namespace {

using store::Cause;
using store::Change;
using store::Event;

Event event_of(const Change& change) {
  const bool arrives = change.kind == Change::kPut;
  switch (change.cause) {
    case Cause::kSet:
    case Cause::kSetValue: return {'$', "set"};
    case Cause::kIncrement: return {'$', "incrby"};
    case Cause::kIncrementFloat: return {'$', "incrbyfloat"};
    case Cause::kAppend: return {'$', "append"};
    case Cause::kSetRange: return {'$', "setrange"};
    case Cause::kDelete: return {'g', "del"};
    case Cause::kExpire: return {'g', "expire"};
    case Cause::kPersist: return {'g', "persist"};
    case Cause::kRename: return {'g', arrives ? "rename_to" : "rename_from"};
    case Cause::kMove: return {'g', arrives ? "move_to" : "move_from"};
    case Cause::kCopy: return {'g', "copy_to"};
    case Cause::kExpired: return {'x', "expired"};
    case Cause::kEvicted: return {'e', "evicted"};
    case Cause::kEdit: return *change.event;
    case Cause::kFlush:
    case Cause::kSwap:
    case Cause::kTransaction:
    case Cause::kLoad:
    case Cause::kFetched:
    case Cause::kInvalidated: break;
  }
  return {};
}

bool is_transfer(Cause cause) {
  return cause == Cause::kRename || cause == Cause::kMove || cause == Cause::kCopy;
}

}  // namespace

void Notifier::announce(std::span<const Change> batch, HeldMessages* held) {
  if (settings_.notify_keyspace_events.empty()) return;
  if (channels_.audiences(kChannel).empty() && channels_.audiences(kPattern).empty()) return;
  for (const Change& change : batch) {
    const Event event = event_of(change);
    if (event.name.empty() || !change.had_effect()) continue;
    // Redis announces the destination of a rename, move or copy as "new", even if it replaces a
    // key, and does so before the command's other events.
    if (!is_transfer(change.cause)) {
      if (!change.existed) notify('n', "new", change.key, held);
    } else if (&change == &batch.front()) {
      notify('n', "new", batch.back().key, held);
    }
    notify(event.event_class, event.name, change.key, held);
    if (!event.second_name.empty()) notify(event.event_class, event.second_name, change.key, held);
    if (change.cause == Cause::kEdit && change.kind == Change::kRemove) {
      notify('g', "del", change.key, held);
    }
    if (change.cause == Cause::kSet && change.deadline != shm::kNoDeadline) {
      notify('g', "expire", change.key, held);
    }
  }
}

bool Notifier::wants(char event_class) const {
  const std::string& wanted = settings_.notify_keyspace_events;
  return wanted.find(event_class) != std::string::npos ||
         (wanted.starts_with('A') && config::kEventsInA.find(event_class) != std::string::npos);
}

void Notifier::notify(char event_class, std::string_view event, const store::Key& key,
                      HeldMessages* held) {
  if (!wants(event_class)) return;
  if (wants('K')) {
    channels_.publish(kChannel, fmt::format("__keyspace@{}__:{}", key.database, key.bytes), event,
                      held);
  }
  if (wants('E')) {
    channels_.publish(kChannel, fmt::format("__keyevent@{}__:{}", key.database, event), key.bytes,
                      held);
  }
}

}  // namespace larder::pubsub
