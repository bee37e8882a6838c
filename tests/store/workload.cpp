#include "tests/store/workload.hpp"

#include <cstring>

namespace larder::unit {

int Workload::database() {
  constexpr std::array kOthers{1, 7, 15};
  return one_in(3) ? kOthers[below(kOthers.size())] : 0;
}

std::string Workload::key() {
  const int64_t number = below(shape.keys);
  if (number == 0) return {};
  std::string name = std::to_string(number);
  // Long keys differ only at their ends, which lie in a later piece.
  const size_t size = number == 1        ? shm::kMaxKeySize
                      : number % 97 == 2 ? shm::kPieceCapacity - 20 + number % 61
                                         : name.size() + number % 23;
  return name.insert(0, size - name.size(), '\0');
}

std::string Workload::value() {
  if (one_in(6)) return std::to_string(one_in(10) ? kNoDeadline - below(9) : below(200) - 100);
  size_t size = below(200);
  if (one_in(shape.one_large_value_in)) {
    size = one_in(3) ? (1 + below(2)) * shm::kPieceCapacity - 40 + below(80)
                     : below(shape.largest_value);
  }
  // Marked all along, so that no piece can pass for another.
  std::string bytes(size, static_cast<char>(random_.next()));
  for (size_t at = 0; at < size; at += 500) {
    const uint64_t mark = random_.next();
    std::memcpy(&bytes[at], &mark, std::min(sizeof mark, size - at));
  }
  return bytes;
}

int64_t Workload::time(uint8_t flags, int64_t now) {
  if (one_in(3)) return kNoDeadline;
  const int64_t ttl = one_in(25) ? below(5) - 2 : 1 + below(shape.longest_ttl_ms);
  return (flags & shm::kDeadline) != 0 ? now + ttl : ttl;
}

void Workload::make_write(Operation& operation, int64_t now) {
  if (one_in(15)) {
    operation.op = Op::kSetMany;
    for (int64_t left = below(16); left > 0; --left) {
      // Some keys come twice.
      operation.batch.push_back(
          {one_in(6) ? operation.key : key(), value(), time(operation.flags, now)});
    }
    return;
  }
  operation.op = Op::kSet;
  operation.value = value();
  operation.time = time(operation.flags, now);
  for (const uint8_t flag : {shm::kKeepTtl, shm::kIfAbsent, shm::kIfPresent, shm::kIfEqual}) {
    if (one_in(12)) operation.flags |= flag;
  }
}

Operation Workload::next(const Contents& contents, int64_t now) {
  Operation operation{.database = database(), .key = key()};
  if (one_in(shape.one_flush_in)) return {one_in(4) ? Op::kClearAll : Op::kClear, 0, database()};
  if (one_in(1000)) return {.database = database(), .swap_with = database()};

  const Database& keys = contents[operation.database];
  const auto near = keys.lower_bound(operation.key);
  if (near != keys.end() && (shape.draining || one_in(4))) {
    operation.key = near->first;
    if (!one_in(3)) operation.extra = near->second.value;
  }
  if (one_in(4)) operation.flags = shm::kDeadline;
  if (shape.draining && !one_in(8)) {
    operation.op = Op::kDelete;
    return operation;
  }
  if (one_in(2)) {
    make_write(operation, now);
    return operation;
  }

  constexpr std::array kOthers{Op::kGet,       Op::kGet,       Op::kPeek,      Op::kDelete,
                               Op::kGetDelete, Op::kGetExpire, Op::kIncrement, Op::kIncrement,
                               Op::kExpire,    Op::kPersist,   Op::kSize};
  const Op op = operation.op = kOthers[below(kOthers.size())];
  if (op == Op::kGetExpire || op == Op::kIncrement || op == Op::kExpire) {
    operation.time = time(operation.flags, now);
  }
  if (one_in(4)) operation.flags |= op == Op::kDelete ? shm::kIfEqual : shm::kIfPresent;
  operation.amount = one_in(5) ? below(200) : int64_t{shm::kMaxValueSize};
  if (op == Op::kIncrement) operation.amount = below(40) - 10;
  return operation;
}

}  // namespace larder::unit
