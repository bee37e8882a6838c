#include "client/cli/key_copier.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "client/cli/arguments.hpp"
#include "client/cli/staged_collection.hpp"
#include "client/cli/transfer.hpp"

namespace larder::cli {
namespace {

// Where the reading of one key stands.
//
// A scan's cursor holds while the collection changes. A list has only indexes, and those shift
// when an element comes or goes before them. So each piece of a list starts with the last few
// elements of the piece before, and if those differ, the list has shifted.
class ReadPosition {
 public:
  // A list that has shifted is read again in larger pieces, which gives it fewer chances to shift.
  ReadPosition(const SourceKey& key, int shifts) : key_(key), scale_(size_t{1} << (3 * shifts)) {}

  Request next_request() {
    constexpr size_t kMostBytes = size_t{64} << 20;
    count_ = std::clamp<size_t>(std::min(scale_ * kPartBytes, kMostBytes) / key_.member_bytes, 1,
                                scale_ * kPartMembers);
    Request request = {std::string(commands_for(key_.type).read), key_.name};
    if (key_.type == Type::kList) {
      if (overlap_.size() > count_) overlap_.erase(overlap_.begin(), overlap_.end() - count_);
      request.push_back(std::to_string(index_ - overlap_.size()));
      request.push_back(std::to_string(index_ + count_ - 1));
    } else if (key_.type != Type::kString) {
      request.insert(request.end(), {cursor_, "count", std::to_string(count_)});
    }
    return request;
  }

  // Moves past `piece`, and returns how many of its strings repeat the previous piece. Returns
  // nothing if the list has shifted.
  std::optional<size_t> advance(const Piece& piece) {
    constexpr size_t kOverlap = 16;
    if (key_.type != Type::kList) {
      cursor_ = piece.cursor;
      is_done_ = cursor_ == "0";
      return 0;
    }
    const auto& elements = piece.strings;
    const size_t repeated = overlap_.size();
    const std::hash<std::string> hash;
    if (elements.size() < repeated) return std::nullopt;
    for (size_t i = 0; i < repeated; ++i) {
      if (hash(elements[i]) != overlap_[i]) return std::nullopt;
    }
    index_ += elements.size() - repeated;
    is_done_ = elements.size() < repeated + count_;
    overlap_.clear();
    for (size_t i = elements.size() - std::min(kOverlap, elements.size()); i < elements.size(); ++i)
      overlap_.push_back(hash(elements[i]));
    return repeated;
  }

  size_t count() const { return count_; }
  bool is_done() const { return is_done_; }

 private:
  const SourceKey& key_;
  size_t scale_;
  size_t count_ = 0;  // of the new members last asked for
  bool is_done_ = false;
  std::string cursor_ = "0";
  size_t index_ = 0;
  std::vector<size_t> overlap_;  // the hashes of the elements just before index_
};

}  // namespace

Request KeyCopier::first_request(const SourceKey& key) {
  return ReadPosition(key, 0).next_request();
}

Outcome KeyCopier::copy(SourceKey key, std::optional<Piece> first) {
  constexpr int kAttempts = 5;
  constexpr int kMostShifts = 3;
  if (is_staging_key(key.name)) return {};
  int shifts = 0;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    part_ = {.database = database_, .key = key.name, .type = key.type};
    part_bytes_ = 0;
    Ending ending = Ending::kWhole;
    if (Outcome read = read_pieces(key, shifts, std::exchange(first, std::nullopt), ending); !read)
      return read;
    if (ending == Ending::kWhole && (part_.part > 1 || !part_.strings.empty()))
      return emit(Entry::kNone);
    if (part_.part > 1) {
      part_.strings.clear();
      if (Outcome discarded = emit(Entry::kDiscard); !discarded) return discarded;
    }
    if (ending == Ending::kGone) return {};
    if (ending == Ending::kTooLarge || ending == Ending::kHasFieldTtls) {
      left_out_.add(key.type, ending == Ending::kTooLarge ? "too large" : "with TTLs on fields",
                    key.name);
      return {};
    }
    if (ending == Ending::kShifted) shifts = std::min(shifts + 1, kMostShifts);

    std::string name;
    if (Outcome read = source_.read_type(key.name, name); !read || name == "none") return read;
    const std::optional<Type> type = type_named(name);
    if (!type) {
      left_out_.add_foreign(name, key.name);
      return {};
    }
    if (std::exchange(key.type, *type) != *type && *type != Type::kString)
      key.member_bytes = source_.guess_member_bytes(key.name, *type);
  }
  left_out_.add(key.type, "changing too fast to be read", key.name);
  return {};
}

Outcome KeyCopier::read_pieces(SourceKey& key, int shifts, std::optional<Piece> first,
                               Ending& ending) {
  const auto end_as = [&](Ending how) {
    ending = how;
    return Outcome();
  };
  if (key.name.size() > LARDER_MAX_KEY_SIZE) return end_as(Ending::kTooLarge);
  for (ReadPosition position(key, shifts); !position.is_done(); first.reset()) {
    const Request request = position.next_request();
    if (!first) {
      if (Outcome read = source_.read(key.type, request, first.emplace()); !read) return read;
    }
    Piece& piece = *first;
    switch (piece.state) {
      case Piece::kRead: break;
      case Piece::kGone: return end_as(Ending::kGone);
      case Piece::kOtherType: return end_as(Ending::kOtherType);
      case Piece::kHasFieldTtls: return end_as(Ending::kHasFieldTtls);
      case Piece::kReplyTooLarge:
        if (position.count() == 1) return end_as(Ending::kTooLarge);
        key.member_bytes = LARDER_MAX_VALUE_SIZE;
        continue;
    }
    const std::optional<size_t> repeated = position.advance(piece);
    if (!repeated) return end_as(Ending::kShifted);
    size_t bytes = 0;
    for (size_t i = 0; i < piece.strings.size(); ++i) {
      if (piece.strings[i].size() > size_limit(key.type, i)) return end_as(Ending::kTooLarge);
      bytes += piece.strings[i].size();
    }
    if (const size_t members = piece.strings.size() / strings_per_member(key.type); members != 0)
      key.member_bytes = 1 + bytes / members;
    part_.deadline_ms = piece.deadline_ms;
    if (Outcome added = add_members(piece.strings, *repeated); !added) return added;
  }
  return end_as(Ending::kWhole);
}

Outcome KeyCopier::add_members(std::vector<std::string>& strings, size_t first) {
  const size_t width = strings_per_member(part_.type);
  for (size_t i = first; i < strings.size(); ++i) {
    const bool is_full = part_.strings.size() >= kPartMembers * width || part_bytes_ >= kPartBytes;
    if (is_full && i % width == 0) {
      if (Outcome emitted = emit(Entry::kMore); !emitted) return emitted;
    }
    part_bytes_ += strings[i].size();
    part_.strings.push_back(std::move(strings[i]));
  }
  return {};
}

Outcome KeyCopier::emit(Entry::Sequel sequel) {
  part_.sequel = sequel;
  if (sequel != Entry::kMore) return sink_(std::move(part_));
  std::vector<std::string> strings = std::exchange(part_.strings, {});
  Entry entry = part_;
  entry.strings = std::move(strings);
  ++part_.part;
  part_bytes_ = 0;
  return sink_(std::move(entry));
}

}  // namespace larder::cli
