// Released programs and files have the pinned numbers built in. When a pin fails, it is the product
// that must change and not the number.
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>

namespace larder::test {

struct Pin {
  const char* what;
  uint64_t today;
  uint64_t released;
};

template <class T>
Pin pin_of(const char* what, T today, uint64_t released) {
  return {what, static_cast<uint64_t>(today), released};
}

inline void expect_pins(std::initializer_list<Pin> pins) {
  for (const Pin& pin : pins) EXPECT_EQ(pin.today, pin.released) << pin.what;
}

}  // namespace larder::test

#define PIN(expression, released) pin_of(#expression, (expression), released)
#define PIN_FIELD(Type, field, offset, size) \
  PIN(offsetof(Type, field), offset), PIN(sizeof(Type::field), size)
