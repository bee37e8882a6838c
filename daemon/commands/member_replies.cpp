#include "daemon/commands/member_replies.hpp"

#include <fmt/format.h>

#include "daemon/lua/number_text.hpp"

namespace larder::commands {
namespace {

using store::MemberString;

// Redis's default for set-max-intset-entries.
constexpr size_t kMaxIntegerSetSize = 512;
// The most that any writer adds to a member's name and value, a score included.
constexpr size_t kMemberFraming = 48;

// Checks for room first, so that a long string is not copied only to be dropped.
bool write_string(reply::Writer& out, const MemberString& string) {
  if (!out.has_room(string.size())) return false;
  out.bulk(string.bytes());
  return true;
}

// Empty unless it is an integer set.
std::vector<int64_t> integers_in(const Collection& collection) {
  std::vector<int64_t> integers;
  if (collection.type() != Type::kSet || collection.size() > kMaxIntegerSetSize) return integers;
  collection.for_each([&](const Member& member) {
    const auto integer = parse_integer(member.name.bytes());
    integer ? integers.push_back(*integer) : integers.clear();
    return integer.has_value();
  });
  return integers;
}

}  // namespace

void write_score(reply::Writer& out, double score) {
  lua::NumberText room;
  out.real(lua::format_number(score, lua::kAllDigits, room));
}

bool MemberWriter::operator()(const Member& member) const {
  if (with_values) out.pair();
  return write_unpaired(member);
}

bool MemberWriter::write_unpaired(const Member& member) const {
  return write_string(out, type == Type::kList ? member.value : member.name) &&
         (!with_values || write_value(member));
}

bool MemberWriter::write_value(const Member& member) const {
  if (type != Type::kSortedSet) return write_string(out, member.value);
  write_score(out, member.score());
  return true;
}

void MemberWriter::write_range(const Collection& collection, Positions positions,
                               Direction direction) const {
  begin(positions.count);
  collection.for_each(positions.first, positions.count, direction, *this);
}

bool is_integer_set(const Collection& collection) { return !integers_in(collection).empty(); }

void for_each_as_redis(const Collection& collection, const Collection::Visit& visit) {
  std::vector<int64_t> integers = integers_in(collection);
  if (integers.empty()) return collection.for_each(visit);
  std::ranges::sort(integers);
  for (const int64_t integer : integers) {
    const fmt::format_int text(integer);
    if (!visit({MemberString({text.data(), text.size()}), {}})) return;
  }
}

void write_set(reply::Writer& out, const Collection& set) {
  out.set(set.size());
  for_each_as_redis(set, MemberWriter{out, Type::kSet});
}

bool MemberCopies::add(const Member& member) {
  reply_size_ += member.name.size() + member.value.size() + kMemberFraming;
  if (reply_size_ > reply::kMaxSize) return false;
  add_to_list(bytes_, member.name.bytes());
  add_to_list(bytes_, member.value.bytes());
  bytes_.append(reinterpret_cast<const char*>(&member.number), sizeof member.number);
  ++size_;
  return true;
}

bool MemberCopies::fit_in_reply(Call& call) const {
  if (reply_size_ <= reply::kMaxSize) return true;
  call.error("the reply would be larger than 256 MiB, so nothing was done; ask for less at a time");
  return false;
}

void MemberCopies::for_each(const Collection::Visit& visit) const {
  for (std::string_view rest = bytes_; !rest.empty();) {
    Member member{MemberString(take_from_list(rest).value()),
                  MemberString(take_from_list(rest).value())};
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(&member.number), sizeof member.number));
    if (!visit(member)) return;
  }
}

}  // namespace larder::commands
