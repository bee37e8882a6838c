// The union, the intersection or the difference of sets and sorted sets.
#pragma once

#include <vector>

#include "daemon/store/revision.hpp"

namespace larder::commands {

class Combination {
 public:
  enum class Operator { kUnion, kIntersection, kDifference };
  enum class Aggregate { kSum, kMin, kMax };
  // A member of a set has the score 1.
  struct Source {
    store::Collection members;
    double weight = 1;
  };

  // A step is visiting one member or looking one up. The sizes of the collections do not bound the
  // number of steps, since a command may name one key many times.
  static constexpr size_t kMaxSteps = 50'000'000;

  std::vector<Source> sources;  // at least one
  Aggregate aggregate = Aggregate::kSum;

  // `result` is an empty set or sorted set. This stops early if that has a fault.
  void build(Operator how, store::Revision& result);
  // The size of the intersection. It stops counting at `limit`, unless that is 0.
  size_t count_common(size_t limit);
  // If so, the work was abandoned, and the result is incomplete.
  bool has_too_many_steps() const { return steps_ > kMaxSteps; }

 private:
  using Found = std::function<bool(std::string_view name, double score)>;

  void sort_by_size();
  void unite(store::Revision& result);
  void intersect(const Found& found);
  void subtract(store::Revision& result);
  double merge(double total, double score) const;
  // These two count steps.
  void pass_over(const Source& source, const Found& found);
  std::optional<double> score_in(const Source& source, std::string_view name);

  size_t steps_ = 0;
};

}  // namespace larder::commands
