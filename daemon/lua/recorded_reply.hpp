// Takes a command's reply from the host, and afterwards turns it into a Lua value. Making the value
// directly could raise a Lua error in the middle of the command.
#pragma once

#include <string>
#include <vector>

#include "daemon/lua/api.hpp"
#include "daemon/reply/writer.hpp"

namespace larder::lua {

class RecordedReply final : public reply::Writer {
 public:
  // Starts a new reply, which may take `max_size` bytes. `resp3` is what redis.setresp() chose.
  void start(size_t max_size, bool resp3);
  // Whether some of the reply was dropped for lack of memory. It must not be pushed then.
  bool overflowed() const { return overflowed_; }
  bool is_error() const { return !parts_.empty() && parts_[0].kind == Kind::kError; }
  void push(lua_State* vm);
  // Frees the memory that an unusually large reply took.
  void shrink();

  void status(std::string_view text) override { add(Kind::kStatus, text); }
  void counted_error(std::string_view text) override { add(Kind::kError, text); }
  void integer(int64_t value) override { add(Kind::kInteger, value); }
  void bulk(std::string_view bytes) override { add(Kind::kBulk, bytes); }
  void null() override { add(Kind::kNull, 0); }
  void boolean(bool value) override { add(resp3_ ? Kind::kBoolean : Kind::kInteger, value); }
  void real(std::string_view digits) override { add(resp3_ ? Kind::kReal : Kind::kBulk, digits); }
  void big_number(std::string_view digits) override;
  void verbatim(std::string_view text, std::string_view format) override;
  void array(size_t size) override { add(Kind::kArray, static_cast<int64_t>(size)); }
  void set(size_t size) override;
  void map(size_t pairs) override;
  void pairs(size_t count) override { array(resp3_ ? count : 2 * count); }
  void pair() override {
    if (resp3_) array(2);
  }
  bool has_room(size_t size) override;

 private:
  enum class Kind {
    kStatus,
    kError,
    kInteger,
    kBulk,
    kNull,
    kBoolean,
    kReal,
    kBigNumber,
    kVerbatim,
    kArray,
    kSet,
    kMap
  };
  struct Part {
    Kind kind;
    int64_t number;  // the value, the number of elements, or the size of its text in texts_
  };

  void add(Kind kind, int64_t number, std::string_view text = {}) noexcept;
  void add(Kind kind, std::string_view text) { add(kind, static_cast<int64_t>(text.size()), text); }
  void push_next(lua_State* vm);
  void push_collection(lua_State* vm, Part part);
  std::string_view take_text(Part part);

  std::vector<Part> parts_;
  std::string texts_;
  size_t max_size_ = 0;
  bool resp3_ = false;
  bool overflowed_ = false;
  // How far push() has come.
  size_t next_part_ = 0;
  size_t next_text_ = 0;
};

}  // namespace larder::lua
