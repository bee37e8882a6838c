// What import --from asks of a Valkey or Redis. It only reads.
#pragma once

#include "client/cli/key_copier.hpp"
#include "client/cli/redis_connection.hpp"

namespace larder::cli {

// A call that takes several keys is one round trip. No message repeats the password.
class RedisSource final : public KeySource {
 public:
  struct Size {
    uint64_t length = 0;  // a string's bytes, or a collection's members
    uint64_t bytes = 0;   // about
  };

  explicit RedisSource(RedisUrl url) : url_(std::move(url)) {}

  std::string shown() const { return url_.endpoint.shown(); }

  // Connects and logs in.
  Outcome open(std::chrono::milliseconds timeout);
  Outcome read_info(std::string& text);
  // `has_field_ttls` says whether any hash in the database may have TTLs on its fields, which Redis
  // 7.4 and Valkey 9 introduced.
  Outcome select(int database, bool has_field_ttls);
  // One step of a walk that starts and ends at cursor 0.
  Outcome scan(uint64_t& cursor, const std::string& pattern, std::vector<std::string>& keys);

  Outcome read_types(std::span<const std::string> keys, std::vector<std::string>& names);
  // Zero for a key that is gone, or has another type by now.
  Outcome read_sizes(std::span<const SourceKey> keys, std::vector<Size>& sizes);
  Outcome read_first_pieces(std::span<const SourceKey> keys, std::vector<Piece>& pieces);

  Outcome read_type(const std::string& key, std::string& name) override;
  Outcome read(Type type, const Request& request, Piece& piece) override;

 private:
  Outcome log_in();
  // The next reply, whatever it is.
  Outcome receive(RedisReply& reply);
  // The next reply, which answers `command` and must be of this hiredis type.
  Outcome expect(std::string_view command, int type, RedisReply& reply);
  Outcome unexpected(std::string_view command, const redisReply& reply) const;
  Outcome failure(std::string_view cause) const;

  void ask_for_piece(const Request& request);
  Outcome receive_piece(Type type, int64_t asked_at_ms, Piece& piece);
  Outcome check_field_ttls(std::span<const SourceKey> keys, std::span<Piece> pieces);

  RedisUrl url_;
  std::optional<RedisConnection> connection_;
  int database_ = 0;
  bool has_field_ttls_ = false;
};

}  // namespace larder::cli
