#include "tests/persistence/torture/ledger.hpp"

#include <algorithm>
#include <cstdio>

#include "tests/support/calls.hpp"
#include "tests/support/checked_value.hpp"

namespace larder::test {
namespace {

// The value lasts until the next call.
larder_status read(const Handle& client, const std::string& key, bool is_field,
                   std::string_view& value) {
  static std::array<char, kLargeKeys.max_value_size> buffer;
  size_t size = 0;
  const larder_status status =
      is_field
          ? larder_hget(client.get(), kHashKey.data(), kHashKey.size(), key.data(), key.size(), 0,
                        buffer.data(), buffer.size(), &size)
          : larder_get(client.get(), key.data(), key.size(), buffer.data(), buffer.size(), &size);
  value = {buffer.data(), status == LARDER_OK ? size : 0};
  return status;
}

}  // namespace

std::string Ledger::key_name(size_t key) { return numbered("key:", key); }
std::string Ledger::counter_name(size_t counter) { return numbered("counter:", counter); }

std::optional<uint64_t> Ledger::check_key(const Handle& client, size_t key) {
  const KeyEntry& entry = keys.at(key);
  const std::string name = key_name(key);
  const uint64_t floor = entry.acknowledged;
  std::string_view value;
  const larder_status status = read(client, name, key >= kFields.first, value);
  if (status == LARDER_UNAVAILABLE) return std::nullopt;
  ++reads;
  if (status == LARDER_MISS) {
    if (entry.last_delete < floor) {
      report(Fault::kLost, name + numbered(" is absent after version ", floor));
    }
    return 0;
  }
  const std::optional<uint64_t> version = checked_version(name, value);
  if (!version || *version > entry.issued) {
    report(Fault::kTorn, name + " holds what nobody wrote: " + larder_strerror(status));
  } else if (*version < floor) {
    report(Fault::kStale, name + numbered(" has version ", *version) + numbered(" after ", floor));
  } else if (*version == entry.last_refused) {
    report(Fault::kRefusedButApplied, name + numbered(" has version ", *version));
  }
  return version;
}

bool Ledger::check_counter(const Handle& client, size_t counter) {
  const CounterEntry& entry = counters.at(counter);
  const std::string name = counter_name(counter);
  const uint64_t then = era;
  const uint64_t floor = entry.at_least;
  std::string_view value;
  const larder_status status = read(client, name, /*is_field=*/false, value);
  if (status == LARDER_UNAVAILABLE) return false;
  ++reads;
  const uint64_t count = status == LARDER_MISS ? 0 : std::stoull(std::string(value));
  const uint64_t ceiling = entry.at_most;
  if (count < floor) {
    report(Fault::kLost, name + numbered(" is ", count) + numbered(", below ", floor));
  } else if (count > ceiling && same_segment_since(then)) {
    report(Fault::kDoubled, name + numbered(" is ", count) + numbered(", above ", ceiling));
  }
  return true;
}

void Ledger::check_batch_is_whole(const Handle& client) {
  const uint64_t then = era;
  const std::optional<uint64_t> first = check_key(client, kBatchKeys.first);
  for (size_t key = kBatchKeys.first + 1; first && key < kBatchKeys.end(); ++key) {
    const std::optional<uint64_t> version = check_key(client, key);
    if (version && version != first && same_segment_since(then)) {
      return report(Fault::kTorn,
                    numbered("a batch mixes versions ", *first) + numbered(" and ", *version));
    }
  }
}

void Ledger::report(Fault fault, const std::string& detail) {
  const auto index = static_cast<size_t>(fault);
  if (faults.at(index)++ == 0) {
    std::fprintf(stderr, "%s: %s\n", kFaultNames.at(index), detail.c_str());
  }
}

bool Ledger::has_faults() const {
  return std::ranges::any_of(faults, [](const Count& count) { return count != 0; });
}

}  // namespace larder::test
