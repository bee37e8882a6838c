#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.hpp"
#include "client/cli/json_lines.hpp"
#include "client/cli/key_copier.hpp"
#include "client/cli/replacement.hpp"
#include "client/cli/transfer.hpp"

namespace larder::cli {
namespace {

class LarderSource final : public KeySource {
 public:
  LarderSource(const Client& client, bool is_transparent)
      : client_(client), may_have_field_ttls_(is_transparent) {}

  Outcome read_type(const std::string& key, std::string& name) override {
    const Answer<Reply> reply = client_.command({"type", key});
    // A daemon that takes no commands has only strings.
    const bool has_types = reply.code() != LARDER_INCOMPATIBLE;
    name = has_types ? reply->bytes() : "string";
    return has_types ? outcome_of_command(reply) : Outcome();
  }

  size_t guess_member_bytes(const std::string& key, Type type) override {
    const auto bytes = static_cast<size_t>(client_.command({"memory", "usage", key})->integer());
    if (bytes <= kPartBytes) return 1;
    const int64_t members = client_.command({commands_for(type).length, key})->integer();
    return 1 + bytes / std::max<int64_t>(members, 1);
  }

  Outcome read(Type type, const Request& request, Piece& piece) override {
    if (type == Type::kString) return read_string(request[1], piece);
    std::vector<std::string_view> words = {"withdeadline"};
    words.insert(words.end(), request.begin(), request.end());
    const Answer<Reply> reply = client_.command(words);
    if (!reply) return note_error(reply.message(), outcome_of_command(reply), piece);
    const int64_t deadline = (*reply)[0].integer();
    if (deadline == -2) piece.state = Piece::kGone;
    if (deadline >= 0) piece.deadline_ms = deadline;
    ReplyView members = (*reply)[1];
    if (members.type() == LARDER_REPLY_ERROR)
      return note_error(members.bytes(), {kRefused, printable(members.bytes())}, piece);
    if (type != Type::kList) {
      piece.cursor = members[0].bytes();
      members = members[1];
    }
    for (size_t i = 0; i < members.size(); ++i) piece.strings.emplace_back(members[i].bytes());
    return type == Type::kHash ? check_field_ttls(request[1], piece) : Outcome();
  }

 private:
  // An upstream's hash may have TTLs on its fields, and a copy without the TTLs would keep
  // those fields for ever.
  Outcome check_field_ttls(std::string_view key, Piece& piece) {
    if (!may_have_field_ttls_ || piece.strings.empty()) return {};
    const std::string count = std::to_string(piece.strings.size() / 2);
    std::vector<std::string_view> words = {"hpttl", key, "fields", count};
    for (size_t i = 0; i < piece.strings.size(); i += 2) words.emplace_back(piece.strings[i]);
    const Answer<Reply> ttls = client_.command(words);
    if (ttls.code() == LARDER_PERMISSION_DENIED) {
      return {kUnavailable,
              "the read-only socket cannot ask the upstream whether a hash has TTLs on its fields; "
              "export through the other one"};
    }
    if (!ttls) {
      const std::string_view error = ttls.message();
      may_have_field_ttls_ = error.find("unknown command") == std::string_view::npos;
      return may_have_field_ttls_ ? note_error(error, outcome_of_command(ttls), piece) : Outcome();
    }
    piece.note_field_ttls(ttls->size(), [&](size_t i) { return (*ttls)[i].integer(); });
    return {};
  }

  // The copier can recover from two errors by reading in another way, so those are noted in
  // `piece`. For any other error this returns `failure`.
  static Outcome note_error(std::string_view error, Outcome failure, Piece& piece) {
    if (error.starts_with("WRONGTYPE ")) {
      piece.state = Piece::kOtherType;
    } else if (error.find("reply is larger than") != std::string_view::npos) {
      piece.state = Piece::kReplyTooLarge;
    } else {
      return failure;
    }
    return {};
  }

  // One read gives the value and the deadline, so that they belong together.
  Outcome read_string(std::string_view key, Piece& piece) {
    larder_read read{};
    do {
      if (read.len > buffer_.size()) buffer_.resize(std::max(read.len, 2 * buffer_.size()));
      read = {key.data(), key.size(), buffer_.data(), buffer_.size(), 0, 0, {}};
      const Status status = client_.get_many(std::span(&read, 1));
      if (status.code() == LARDER_TOO_LARGE) {  // only an upstream's value can be too large
        piece.state = Piece::kReplyTooLarge;
        return {};
      }
      if (!status) return status;
    } while (read.status == LARDER_BUFFER_TOO_SMALL);
    if (read.status == LARDER_MISS) {
      // A collection is a miss to get_many() too.
      const Status exists = client_.exists(key);
      piece.state = exists ? Piece::kOtherType : Piece::kGone;
      return exists.failed() ? exists : Outcome();
    }
    if (read.status != LARDER_OK) return Status(read.status);
    piece.strings.emplace_back(buffer_.data(), read.len);
    piece.deadline_ms = read.deadline_ms;
    return {};
  }

  const Client& client_;
  bool may_have_field_ttls_;
  std::string buffer_;
};

class Exporter {
 public:
  // `name` is the destination's, for messages.
  Exporter(const Options& options, const Upstreams& upstreams, std::string name, LeftOut& left_out)
      : options_(options), upstreams_(upstreams), name_(std::move(name)), left_out_(left_out) {}

  Outcome write_to(std::FILE* file) {
    const std::optional<int> named = options_.database;
    for (const int database : named ? std::vector{*named} : numbers_of(~upstreams_.any)) {
      if (Outcome outcome = write_database(database, file); !outcome) return outcome;
    }
    return std::fflush(file) == 0 ? Outcome() : cannot_write(name_);
  }

  uint64_t keys() const { return keys_; }

 private:
  Outcome write_database(int database, std::FILE* file) {
    constexpr size_t kStep = 1000;
    const Answer<Client> client = options_.connect(database, kTransferTimeout);
    if (!client) return client;
    LarderSource source(*client, upstreams_.transparent[database]);
    KeyCopier copier(source, database, std::bind_front(&Exporter::write_entry, this, file),
                     left_out_);
    Outcome outcome;
    uint64_t cursor = 0;
    do {
      const auto next = client->scan_step(cursor, "*", kStep, [&](std::string_view key) {
        if (outcome) outcome = copier.copy({std::string(key)});
      });
      if (!next) return next;
      cursor = *next;
    } while (outcome && cursor != 0);
    return outcome;
  }

  Outcome write_entry(std::FILE* file, const Entry& entry) {
    const std::string line = format_line(entry);
    if (std::fwrite(line.data(), 1, line.size(), file) != line.size()) return cannot_write(name_);
    if (entry.sequel == Entry::kNone) ++keys_;
    return {};
  }

  const Options& options_;
  const Upstreams& upstreams_;
  std::string name_;
  LeftOut& left_out_;
  uint64_t keys_ = 0;
};

Outcome export_databases(const Context& context, const std::string& path,
                         const Upstreams& upstreams, LeftOut& left_out) {
  Exporter exporter(context.options, upstreams, path == "-" ? "standard output" : quote(path),
                    left_out);
  Outcome outcome = write_output(path, [&](std::FILE* file) { return exporter.write_to(file); });
  if (outcome && is_replaced(path)) context.out.line("exported " + count_keys(exporter.keys()));
  return outcome;
}

}  // namespace

Outcome export_keys(const Context& context, const std::string& path, const Upstreams& upstreams) {
  const std::optional<int> named = context.options.database;
  // An empty file would take the place of the last good one.
  if (!named && upstreams.transparent.all()) {
    return {kRefused, "every database has an upstream; name one with -n to export its keys"};
  }
  LeftOut left_out;
  Outcome outcome = export_databases(context, path, upstreams, left_out);
  if (!outcome) return outcome;
  outcome = left_out.outcome();
  if (named || upstreams.any.none()) return outcome;
  const std::string_view what = upstreams.transparent.none() ? "its copies"
                                : upstreams.transparent == upstreams.any
                                    ? "the upstream's keys"
                                    : "its copies, or if it is transparent, the upstream's keys";
  outcome.add_line(fmt::format(
      "left out each database that has an upstream ({}); name one with -n to export {}",
      upstreams.any.all() ? "all" : fmt::to_string(fmt::join(numbers_of(upstreams.any), ", ")),
      what));
  return outcome;
}

}  // namespace larder::cli
