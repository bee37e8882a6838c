#include "client/cli/reply_output.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "client/cli/json.hpp"

namespace larder::cli {
namespace {

// Gives each value that holds no other, in order, with the arrays that lead to it. It keeps its own
// stack, because arrays may nest thousands deep.
class ReplyWalk {
 public:
  struct Step {
    ReplyView array;
    size_t index;
  };

  explicit ReplyWalk(ReplyView reply) { descend(reply); }

  ReplyView value() const { return value_; }
  // Outermost first.
  const std::vector<Step>& path() const { return path_; }
  // How many arrays of the path the previous value was in as well.
  size_t shared() const { return shared_; }

  // False at the end, where the path is empty.
  bool advance() {
    while (!path_.empty() && ++path_.back().index == path_.back().array.size()) path_.pop_back();
    shared_ = path_.size();
    if (path_.empty()) return false;
    descend(path_.back().array[path_.back().index]);
    return true;
  }

 private:
  void descend(ReplyView from) {
    for (value_ = from; value_.size() != 0; value_ = value_[0]) path_.push_back({value_, 0});
  }

  ReplyView value_;
  std::vector<Step> path_;
  size_t shared_ = 0;
};

std::string for_terminal(ReplyView value) {
  switch (value.type()) {
    case LARDER_REPLY_NULL: break;
    case LARDER_REPLY_INTEGER: return std::to_string(value.integer());
    case LARDER_REPLY_STRING: return quote(value.bytes());
    case LARDER_REPLY_STATUS: return printable(value.bytes());
    case LARDER_REPLY_ERROR: return "(error) " + printable(value.bytes());
    case LARDER_REPLY_ARRAY: return "(empty array)";
  }
  return "(nil)";
}

// As in redis-cli, an array's number is shown on its first line, and is blank on the others.
std::string numbering(const ReplyWalk& walk) {
  std::string text;
  for (size_t depth = 0; const auto& [array, index] : walk.path()) {
    const size_t width = std::to_string(array.size()).size();
    text += ++depth < walk.shared() ? std::string(width + 2, ' ')
                                    : fmt::format("{:>{}}) ", index + 1, width);
  }
  return text;
}

JsonValue as_json(ReplyView value) {
  JsonValue object;
  switch (value.type()) {
    case LARDER_REPLY_NULL: break;
    case LARDER_REPLY_INTEGER: return value.integer();
    case LARDER_REPLY_STRING:
      put_bytes(object, "value", value.bytes());
      if (object.contains("value")) return std::move(object["value"]);
      break;
    case LARDER_REPLY_STATUS: put_bytes(object, "status", value.bytes()); break;
    case LARDER_REPLY_ERROR: put_bytes(object, "error", value.bytes()); break;
    case LARDER_REPLY_ARRAY: return JsonValue::array();
  }
  return object;
}

void print_reply_as_text(Output& out, ReplyView reply) {
  if (reply.is_null()) return out.value(std::nullopt);
  if (reply.type() == LARDER_REPLY_STRING) return out.value(reply.bytes());
  ReplyWalk walk(reply);
  do {
    const ReplyView value = walk.value();
    if (!out.is_raw()) {
      out.line(numbering(walk) + for_terminal(value));
    } else if (value.type() == LARDER_REPLY_INTEGER) {
      out.number(value.integer());
    } else if (value.type() != LARDER_REPLY_ARRAY) {
      out.item(value.bytes());
    }
  } while (walk.advance());
}

// The brackets are written here, since the JSON library would recurse into each array.
void print_reply_as_json(Output& out, ReplyView reply) {
  std::string text;
  ReplyWalk walk(reply);
  for (bool more = true; more;) {
    const size_t depth = walk.path().size();
    text.append(depth - walk.shared(), '[').append(to_text(as_json(walk.value())));
    more = walk.advance();
    text.append(depth - walk.shared(), ']').append(more ? "," : "");
  }
  out.line(text);
}

}  // namespace

void print_reply(const Context& context, ReplyView reply) {
  (context.options.json ? print_reply_as_json : print_reply_as_text)(context.out, reply);
}

}  // namespace larder::cli
