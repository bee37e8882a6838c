// A whole reply in memory, for one that is kept before it is passed on.
#pragma once

#include <string>
#include <vector>

#include "daemon/reply/writer.hpp"

namespace larder::reply {

struct Value {
  enum Kind : uint8_t {
    kNil,
    kInteger,
    kBulk,
    kStatus,
    kError,
    kArray,
    kNullArray,
    kBoolean,
    kReal,
    kBigNumber,
    kVerbatim,  // the text starts with its format and a colon
    kSet,
    kMap,  // names and values in turn
    kPush,
    kNothing,  // the command has had its reply in pushes
  };

  // NOLINTNEXTLINE(misc-no-recursion): whoever makes a value limits how deep it is.
  void write_to(Writer& out) && {
    switch (kind) {
      case kNil: return out.null();
      case kInteger: return out.integer(integer);
      case kBulk: return out.take_bulk(std::move(text));
      case kStatus: return out.status(text);
      case kError: return out.error(text);
      case kNullArray: return out.null_array();
      case kBoolean: return out.boolean(integer != 0);
      case kReal: return out.real(text);
      case kBigNumber: return out.big_number(text);
      case kVerbatim: return out.verbatim(std::string_view(text).substr(4), text.substr(0, 3));
      case kNothing: return;
      case kArray: out.array(elements.size()); break;
      case kSet: out.set(elements.size()); break;
      case kMap: out.map(elements.size() / 2); break;
      case kPush: out.push_message(elements.size()); break;
    }
    for (Value& element : elements) std::move(element).write_to(out);
  }

  Kind kind = kNil;
  int64_t integer = 0;
  std::string text{};
  std::vector<Value> elements{};
};

}  // namespace larder::reply
