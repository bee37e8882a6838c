#include "daemon/commands/combination.hpp"

#include <algorithm>
#include <cmath>

namespace larder::commands {
namespace {

// Redis's answer to infinity times zero, and to the sum of both infinities.
double zero_if_nan(double score) { return std::isnan(score) ? 0 : score; }

double weighted(const Combination::Source& source, const store::Member& member) {
  return source.weight * (source.members.type() == shm::Type::kSet ? 1 : member.score());
}

// Returns whether the result can take more.
bool put_in(store::Revision& result, std::string_view name, double score) {
  result.type() == shm::Type::kSet ? result.put(name) : result.put_score(name, score);
  return result.fault() == store::Revision::Fault::kNone;
}

}  // namespace

void Combination::build(Operator how, store::Revision& result) {
  switch (how) {
    case Operator::kUnion: return unite(result);
    case Operator::kDifference: return subtract(result);
    case Operator::kIntersection:
      return intersect([&](auto name, double score) { return put_in(result, name, score); });
  }
}

size_t Combination::count_common(size_t limit) {
  size_t count = 0;
  intersect([&](auto, double) { return ++count != limit; });
  return count;
}

// Redis adds scores in this order too, and the order decides how sums are rounded.
void Combination::sort_by_size() {
  std::ranges::stable_sort(sources, {}, [](const Source& each) { return each.members.size(); });
}

void Combination::unite(store::Revision& result) {
  const bool has_scores = result.type() == shm::Type::kSortedSet;
  if (has_scores) sort_by_size();
  for (const Source& source : sources) {
    pass_over(source, [&](std::string_view name, double score) {
      if (const std::optional<store::Member> known = result.find(name)) {
        if (!has_scores) return true;
        score = merge(known->score(), score);
        if (score == known->score()) return true;
      }
      return put_in(result, name, score);
    });
  }
}

void Combination::intersect(const Found& found) {
  sort_by_size();
  pass_over(sources[0], [&](std::string_view name, double total) {
    for (const Source& other : std::span(sources).subspan(1)) {
      const std::optional<double> score = score_in(other, name);
      if (!score) return true;
      total = merge(total, *score);
    }
    return found(name, total);
  });
}

// Each source after the first takes as many steps as the smaller of itself and the first source. A
// larger source is searched for each member of the first, and a smaller one is iterated.
void Combination::subtract(store::Revision& result) {
  const auto smaller = std::partition(sources.begin() + 1, sources.end(), [&](const Source& each) {
    return each.members.size() >= sources[0].members.size();
  });
  pass_over(sources[0], [&](std::string_view name, double score) {
    const auto has_it = [&](const Source& other) { return score_in(other, name).has_value(); };
    return std::any_of(sources.begin() + 1, smaller, has_it) || put_in(result, name, score);
  });
  for (auto other = smaller; other != sources.end() && result.size() != 0; ++other) {
    pass_over(*other, [&](std::string_view name, double) {
      if (result.find(name)) result.remove(name);
      return result.fault() == store::Revision::Fault::kNone;
    });
  }
}

double Combination::merge(double total, double score) const {
  switch (aggregate) {
    case Aggregate::kMin: return score < total ? score : total;
    case Aggregate::kMax: return score > total ? score : total;
    case Aggregate::kSum: break;
  }
  return zero_if_nan(total + score);
}

void Combination::pass_over(const Source& source, const Found& found) {
  source.members.for_each([&](const store::Member& member) {
    return ++steps_ <= kMaxSteps &&
           found(member.name.bytes(), zero_if_nan(weighted(source, member)));
  });
}

std::optional<double> Combination::score_in(const Source& source, std::string_view name) {
  ++steps_;
  const std::optional<store::Member> member = source.members.find(name);
  return member ? std::optional(weighted(source, *member)) : std::nullopt;
}

}  // namespace larder::commands
