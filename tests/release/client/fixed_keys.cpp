#include "tests/release/client/fixed_keys.hpp"

#include "tests/release/client/checks.hpp"

namespace larder::test {
namespace {

std::string fixed_key(int index) { return numbered("fixed:", index); }

std::string fixed_value(int index) {
  return make_checked(fixed_key(index), index, kMinCheckedSize + index * index);
}

}  // namespace

void write_fixed_keys(const Handle& client) {
  for (int i = 0; i < kFixedHits; ++i)
    require_ok(set(client, fixed_key(i), fixed_value(i), i % 2 == 0 ? LARDER_NO_TTL : 3'600'000));
}

void read_fixed_keys(const Handle& client) {
  for (int i = 0; i < kFixedHits + kFixedMisses; ++i) {
    const std::string expected = i < kFixedHits ? fixed_value(i) : kMissing;
    check(get(client, fixed_key(i), expected.size()) == expected, fixed_key(i));
  }
}

}  // namespace larder::test
