#include "client/cli/redis_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/text.hpp"

namespace larder::cli {
namespace {

std::span<redisReply* const> elements_of(const redisReply& reply) {
  return {reply.element, reply.elements};
}

bool is_error(const redisReply& reply, std::string_view code) {
  return reply.type == REDIS_REPLY_ERROR && text_of(reply).starts_with(code);
}

// False unless it is an array of strings.
bool take_strings(const redisReply& reply, std::vector<std::string>& strings) {
  for (const redisReply* element : elements_of(reply)) {
    if (element->type != REDIS_REPLY_STRING) return false;
    strings.emplace_back(text_of(*element));
  }
  return reply.type == REDIS_REPLY_ARRAY;
}

// False unless it is a cursor and an array of strings.
bool take_scan_step(const redisReply& reply, uint64_t& cursor, std::vector<std::string>& strings) {
  if (reply.elements != 2) return false;
  const std::string_view digits = text_of(*reply.element[0]);
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, cursor);
  return error == std::errc() && stop == end && take_strings(*reply.element[1], strings);
}

// False unless it is what commands_for(type).read gives.
bool take_piece(const redisReply& reply, Type type, Piece& piece) {
  if (type == Type::kString) {
    piece.strings.emplace_back(text_of(reply));
    return reply.type == REDIS_REPLY_STRING;
  }
  if (type == Type::kList) return take_strings(reply, piece.strings);
  uint64_t cursor = 0;
  if (!take_scan_step(reply, cursor, piece.strings)) return false;
  piece.cursor = std::to_string(cursor);
  for (size_t i = 1; type == Type::kSortedSet && i < piece.strings.size(); i += 2) {
    std::optional<std::string> score = normal_score(piece.strings[i]);
    if (!score) return false;
    piece.strings[i] = std::move(*score);
  }
  return piece.strings.size() % strings_per_member(type) == 0;
}

uint64_t count_of(const redisReply& reply) {
  return reply.type == REDIS_REPLY_INTEGER && reply.integer > 0 ? reply.integer : 0;
}

}  // namespace

Outcome RedisSource::open(std::chrono::milliseconds timeout) {
  Result<RedisConnection> opened = RedisConnection::open(url_.endpoint, timeout);
  if (!opened) return failure(opened.error().message);
  connection_ = std::move(*opened);
  return url_.password.empty() ? Outcome() : log_in();
}

Outcome RedisSource::log_in() {
  url_.user.empty() ? connection_->send({"auth", url_.password})
                    : connection_->send({"auth", url_.user, url_.password});
  RedisReply reply;
  if (Outcome received = receive(reply); !received || reply->type == REDIS_REPLY_STATUS)
    return received;
  if (is_error(*reply, "DENIED") || is_error(*reply, "ERR max number of clients"))
    return unexpected("auth", *reply);
  // The server's own text is not shown, since the error for an unknown command
  // would repeat the password.
  return failure(is_error(*reply, "WRONGPASS") || is_error(*reply, "ERR invalid password")
                     ? "the user or the password is wrong"
                     : "it refuses AUTH; if it has no password, give none in the URL or in "
                       "REDISCLI_AUTH");
}

Outcome RedisSource::read_info(std::string& text) {
  connection_->send({"info"});
  RedisReply reply;
  Outcome outcome = expect("info", REDIS_REPLY_STRING, reply);
  if (outcome) text = text_of(*reply);
  return outcome;
}

Outcome RedisSource::select(int database, bool has_field_ttls) {
  has_field_ttls_ = has_field_ttls;
  if (database == std::exchange(database_, database)) return {};
  connection_->send({"select", std::to_string(database)});
  RedisReply reply;
  return expect("select", REDIS_REPLY_STATUS, reply);
}

Outcome RedisSource::scan(uint64_t& cursor, const std::string& pattern,
                          std::vector<std::string>& keys) {
  connection_->send({"scan", std::to_string(cursor), "match", pattern, "count", "1000"});
  RedisReply reply;
  if (Outcome received = receive(reply); !received) return received;
  return take_scan_step(*reply, cursor, keys) ? Outcome() : unexpected("scan", *reply);
}

Outcome RedisSource::read_types(std::span<const std::string> keys,
                                std::vector<std::string>& names) {
  for (const std::string& key : keys) connection_->send({"type", key});
  for (RedisReply reply; names.size() < keys.size(); names.emplace_back(text_of(*reply))) {
    if (Outcome received = expect("type", REDIS_REPLY_STATUS, reply); !received) return received;
  }
  return {};
}

Outcome RedisSource::read_type(const std::string& key, std::string& name) {
  std::vector<std::string> names;
  Outcome outcome = read_types({&key, 1}, names);
  if (outcome) name = names[0];
  return outcome;
}

Outcome RedisSource::read_sizes(std::span<const SourceKey> keys, std::vector<Size>& sizes) {
  for (const SourceKey& key : keys) {
    connection_->send({std::string(commands_for(key.type).length), key.name});
    if (key.type != Type::kString) connection_->send({"memory", "usage", key.name});
  }
  for (const SourceKey& key : keys) {
    RedisReply reply;
    if (Outcome received = receive(reply); !received) return received;
    if (reply->type != REDIS_REPLY_INTEGER && !is_error(*reply, "WRONGTYPE"))
      return unexpected(commands_for(key.type).length, *reply);
    Size& size = sizes.emplace_back(Size{count_of(*reply), count_of(*reply)});
    if (key.type == Type::kString) continue;
    // Some hosted servers refuse MEMORY, and then a guess will do.
    constexpr uint64_t kUsualMemberBytes = 1024;
    if (Outcome received = receive(reply); !received) return received;
    size.bytes = count_of(*reply) != 0 ? count_of(*reply) : size.length * kUsualMemberBytes;
  }
  return {};
}

Outcome RedisSource::read_first_pieces(std::span<const SourceKey> keys,
                                       std::vector<Piece>& pieces) {
  const int64_t asked_at_ms = now_ms();
  for (const SourceKey& key : keys) ask_for_piece(KeyCopier::first_request(key));
  for (const SourceKey& key : keys) {
    if (Outcome received = receive_piece(key.type, asked_at_ms, pieces.emplace_back()); !received)
      return received;
  }
  return check_field_ttls(keys, pieces);
}

Outcome RedisSource::read(Type type, const Request& request, Piece& piece) {
  const int64_t asked_at_ms = now_ms();
  ask_for_piece(request);
  if (Outcome received = receive_piece(type, asked_at_ms, piece); !received) return received;
  const SourceKey key{request[1], type};
  return check_field_ttls({&key, 1}, {&piece, 1});
}

// In a transaction, so that the TTL belongs to the value. PTTL is relative, so the two hosts'
// clocks need not agree.
void RedisSource::ask_for_piece(const Request& request) {
  connection_->send({"multi"});
  connection_->send(request);
  connection_->send({"pttl", request[1]});
  connection_->send({"exec"});
}

Outcome RedisSource::receive_piece(Type type, int64_t asked_at_ms, Piece& piece) {
  constexpr int64_t kLongestTtl = int64_t{1} << 62;
  const std::string_view command = commands_for(type).read;
  RedisReply reply;
  for (const std::string_view queued :
       std::to_array<std::string_view>({"multi", command, "pttl"})) {
    if (Outcome received = expect(queued, REDIS_REPLY_STATUS, reply); !received) return received;
  }
  if (Outcome received = receive(reply); !received) return received;
  if (reply->elements != 2 || reply->element[1]->type != REDIS_REPLY_INTEGER)
    return unexpected("exec", *reply);
  const redisReply& value = *reply->element[0];
  const int64_t ttl = reply->element[1]->integer;
  if (ttl == -2 || value.type == REDIS_REPLY_NIL) {
    piece.state = Piece::kGone;
  } else if (is_error(value, "WRONGTYPE")) {
    piece.state = Piece::kOtherType;
  } else if (!take_piece(value, type, piece)) {
    return unexpected(command, value);
  }
  if (ttl >= 0) piece.deadline_ms = asked_at_ms + std::min(ttl, kLongestTtl);
  return {};
}

// Larder has no TTLs on fields, and a copy without them would keep those fields for ever.
Outcome RedisSource::check_field_ttls(std::span<const SourceKey> keys, std::span<Piece> pieces) {
  std::vector<Piece*> asked;
  for (size_t i = 0; has_field_ttls_ && i < keys.size(); ++i) {
    const std::vector<std::string>& strings = pieces[i].strings;
    if (keys[i].type != Type::kHash || strings.empty()) continue;
    Request request = {"hpttl", keys[i].name, "fields", std::to_string(strings.size() / 2)};
    for (size_t field = 0; field < strings.size(); field += 2) request.push_back(strings[field]);
    connection_->send(request);
    asked.push_back(&pieces[i]);
  }
  for (Piece* piece : asked) {
    RedisReply reply;
    if (Outcome received = receive(reply); !received) return received;
    if (is_error(*reply, "WRONGTYPE")) {
      piece->state = Piece::kOtherType;
    } else if (reply->type != REDIS_REPLY_ARRAY) {
      return unexpected("hpttl", *reply);
    }
    piece->note_field_ttls(reply->elements, [&](size_t i) { return reply->element[i]->integer; });
  }
  return {};
}

Outcome RedisSource::receive(RedisReply& reply) {
  Result<RedisReply> received = connection_->receive();
  if (!received) return failure(received.error().message);
  reply = std::move(*received);
  return {};
}

Outcome RedisSource::expect(std::string_view command, int type, RedisReply& reply) {
  if (Outcome received = receive(reply); !received) return received;
  return reply->type == type ? Outcome() : unexpected(command, *reply);
}

Outcome RedisSource::unexpected(std::string_view command, const redisReply& reply) const {
  constexpr size_t kShown = 200;
  if (reply.type != REDIS_REPLY_ERROR)
    return failure(fmt::format("its reply to {} is not one that Redis gives", to_upper(command)));
  if (is_error(reply, "NOAUTH"))
    return failure("it needs a password; put that in REDISCLI_AUTH, or in the URL");
  const bool has_password =
      !url_.password.empty() && text_of(reply).find(url_.password) != std::string_view::npos;
  return failure(fmt::format(
      "it refuses {}: {}{}", to_upper(command),
      has_password ? "(hidden)" : quote(text_of(reply).substr(0, kShown)),
      is_error(reply, "NOPERM")
          ? "; the user needs +@read +@transaction +info +select, on every key that --match allows"
          : ""));
}

Outcome RedisSource::failure(std::string_view cause) const {
  return {kUnavailable, fmt::format("{}: {}", shown(), cause)};
}

}  // namespace larder::cli
