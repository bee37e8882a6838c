// What both sides must know about each operation in order to resend, refuse or forward it.
#pragma once

#include "shm/features.hpp"
#include "shm/records.hpp"

namespace larder::shm {

struct OpTraits {
  enum Effect : uint8_t {
    kReads,     // changes nothing, so a client of the read-only socket may ask
    kWrites,    // changes keys
    kRemoves,   // only removes keys, which is allowed even while other writes are refused
    kControls,  // changes something else: a lease, a setting or the files
  };
  enum Keys : uint8_t {
    kNoKey,     // the record's key, if it has one, is a pattern or a name
    kOneKey,    // the record's key
    kKeyBatch,  // listed in the record's value
  };
  enum Reply : uint8_t {
    kShort,
    kValue,  // as long as the record's amount allows
    kList,
  };
  // Whether to ask again when the daemon has died with the request under way.
  enum Resend : uint8_t { kResend, kNeverResend };

  Effect effect;
  Resend resend;
  Keys keys;
  Reply reply;
  Features needs;  // of the daemon
};

// The switch is the table, so that an operation without a row does not compile.
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wswitch"
[[gnu::always_inline]] constexpr OpTraits traits_of(Op op) {
  using enum OpTraits::Effect;
  using enum OpTraits::Resend;
  using enum OpTraits::Keys;
  using enum OpTraits::Reply;
  // clang-format off
  switch (op) {
    case Op::kPiece:     return {kControls, kResend,      kNoKey,    kShort, kStrings};
    case Op::kMore:      return {kControls, kResend,      kNoKey,    kShort, kStrings};
    case Op::kPing:      return {kReads,    kResend,      kNoKey,    kShort, kStrings};
    case Op::kGet:       return {kReads,    kResend,      kOneKey,   kValue, kStrings};
    case Op::kPeek:      return {kReads,    kResend,      kOneKey,   kShort, kStrings};
    case Op::kSet:       return {kWrites,   kNeverResend, kOneKey,   kShort, kStrings};
    case Op::kSetMany:   return {kWrites,   kNeverResend, kKeyBatch, kShort, kStrings};
    case Op::kDelete:    return {kRemoves,  kNeverResend, kOneKey,   kShort, kStrings};
    case Op::kGetDelete: return {kRemoves,  kNeverResend, kOneKey,   kValue, kStrings};
    case Op::kGetExpire: return {kWrites,   kNeverResend, kOneKey,   kValue, kStrings};
    case Op::kIncrement: return {kWrites,   kNeverResend, kOneKey,   kShort, kStrings};
    case Op::kExpire:    return {kWrites,   kNeverResend, kOneKey,   kShort, kStrings};
    case Op::kPersist:   return {kWrites,   kNeverResend, kOneKey,   kShort, kStrings};
    case Op::kClear:     return {kRemoves,  kNeverResend, kNoKey,    kShort, kStrings};
    case Op::kClearAll:  return {kRemoves,  kNeverResend, kNoKey,    kShort, kStrings};
    case Op::kScan:      return {kReads,    kResend,      kNoKey,    kList,  kStrings};
    case Op::kSize:      return {kReads,    kResend,      kNoKey,    kShort, kStrings};
    case Op::kInfo:      return {kReads,    kResend,      kNoKey,    kShort, kStrings};
    case Op::kConfigGet: return {kReads,    kResend,      kNoKey,    kShort, kStrings};
    case Op::kConfigSet: return {kControls, kNeverResend, kNoKey,    kShort, kStrings};
    case Op::kSave:      return {kControls, kResend,      kNoKey,    kShort, kStrings};
    case Op::kLease:     return {kControls, kResend,      kOneKey,   kShort, kStrings};
    case Op::kFulfil:    return {kWrites,   kNeverResend, kOneKey,   kShort, kStrings};
    case Op::kRelease:   return {kControls, kResend,      kNoKey,    kShort, kStrings};
    case Op::kSurvey:    return {kReads,    kResend,      kNoKey,    kList,  kStrings};
    case Op::kGetMany:   return {kReads,    kResend,      kKeyBatch, kList,  kStrings};
    case Op::kCommand:   return {kWrites,   kNeverResend, kNoKey,    kList,  kCommands};
  }
  // clang-format on
  // A number from a later client, which the daemon refuses.
  return {kControls, kNeverResend, kNoKey, kShort, ~Features{0}};
}
#pragma GCC diagnostic pop

constexpr bool only_removes(Op op) { return traits_of(op).effect == OpTraits::kRemoves; }
constexpr bool changes_keys(Op op) {
  return traits_of(op).effect == OpTraits::kWrites || only_removes(op);
}
constexpr bool only_reads(Op op) { return traits_of(op).effect == OpTraits::kReads; }

}  // namespace larder::shm
