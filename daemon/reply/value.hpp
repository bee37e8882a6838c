// A whole reply in memory, for one that is kept before it is passed on.
#pragma once

#include <string>
#include <vector>

#include "daemon/reply/writer.hpp"

namespace larder::reply {

struct Value {
  enum Kind : uint8_t { kNil, kInteger, kBulk, kStatus, kError, kArray };

  // NOLINTNEXTLINE(misc-no-recursion): whoever makes a value limits how deep it is.
  void write_to(Writer& out) const {
    switch (kind) {
      case kNil: return out.null();
      case kInteger: return out.integer(integer);
      case kBulk: return out.bulk(text);
      case kStatus: return out.status(text);
      case kError: return out.error(text);
      case kArray:
        out.array(elements.size());
        for (const Value& element : elements) element.write_to(out);
    }
  }

  Kind kind = kNil;
  int64_t integer = 0;
  std::string text{};
  std::vector<Value> elements{};
};

}  // namespace larder::reply
