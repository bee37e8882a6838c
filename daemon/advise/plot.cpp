// Miss ratio against maxmemory, as SVG. No text from the trace goes into it.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "daemon/advise/report.hpp"

namespace larder::advise {
namespace {

constexpr double kLeft = 70;
constexpr double kRight = 620;
constexpr double kTop = 80;
constexpr double kBottom = 430;
constexpr double kInset = 20;
constexpr double kLabelWidth = 50;

// Okabe and Ito's colours, which colour-blind readers can tell apart.
constexpr std::array<std::string_view, kComparedPolicies.size()> kColours = {
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00"};
constexpr std::string_view kDashedGrey = R"(stroke="#555" stroke-dasharray="6 4")";
constexpr std::string_view kGridGrey = R"(stroke="#ddd")";

std::string label(double x, double y, std::string_view anchor, std::string_view words) {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\">{}</text>\n", x, y, anchor,
                     words);
}

std::string segment(double x1, double y1, double x2, double y2, std::string_view style) {
  return fmt::format("<line x1=\"{:.1f}\" y1=\"{:.1f}\" x2=\"{:.1f}\" y2=\"{:.1f}\" {}/>\n", x1, y1,
                     x2, y2, style);
}

std::string legend_entry(size_t place, std::string_view name, std::string_view style) {
  const double y = kTop + 10 + 24 * static_cast<double>(place);
  return segment(kRight + 20, y, kRight + 46, y, style) + label(kRight + 54, y + 4, "start", name);
}

class Axes {
 public:
  explicit Axes(const Findings& findings)
      : least_(std::log2(findings.rows.front().maxmemory)),
        span_(std::log2(findings.rows.back().maxmemory) - least_) {
    double worst = 0.001;
    for (const Row& row : findings.rows) {
      worst = std::max(worst, findings.percent(std::ranges::max(row.misses)));
    }
    // The least of 1, 2 or 5 times a power of ten that gives at most ten steps.
    const double power = std::pow(10, std::floor(std::log10(worst / 10)));
    for (const int factor : {10, 5, 2, 1}) {
      if (worst <= 10 * factor * power) step_ = factor * power;
    }
    steps_ = static_cast<int>(std::ceil(worst / step_));
  }

  double x(uint64_t bytes) const {
    const double share = span_ == 0 ? 0.5 : (std::log2(bytes) - least_) / span_;
    return kLeft + kInset + share * (kRight - kLeft - 2 * kInset);
  }
  double y(double percent) const { return kBottom - percent / (step_ * steps_) * (kBottom - kTop); }

  std::string draw(const std::vector<Row>& rows) const {
    std::string svg;
    for (int i = 0; i <= steps_; ++i) {
      const double level = y(i * step_);
      svg += segment(kLeft, level, kRight, level, kGridGrey);
      svg += label(kLeft - 8, level + 4, "end", fmt::format("{:g}%", i * step_));
    }
    double free_from = 0;
    for (const Row& row : rows) {
      const double at = x(row.maxmemory);
      svg += segment(at, kTop, at, kBottom + 5, kGridGrey);
      if (at < free_from) continue;
      svg += label(at, kBottom + 20, "middle", as_setting(row.maxmemory));
      free_from = at + kLabelWidth;
    }
    return svg + label((kLeft + kRight) / 2, kBottom + 45, "middle", "maxmemory (log scale)");
  }

 private:
  double least_;
  double span_;
  double step_ = 1;
  int steps_ = 1;
};

// A line at a setting's size with its name above, and a ring on its policy's curve if there is one.
// Each mark has a `tier` of its own for the name, so that two cannot overlap.
std::string mark(const Findings& findings, const Axes& axes, std::string_view name,
                 const Setting& setting, int tier, std::string_view style) {
  const double x = axes.x(setting.maxmemory);
  const double y = kTop - 12 - 18 * tier;
  const bool is_left = x < (kLeft + kRight) / 2;
  std::string svg =
      segment(x, y + 4, x, kBottom, style) +
      label(x, y, is_left ? "start" : "end", fmt::format("{}: {}", name, describe(setting)));
  const auto* policy = std::ranges::find(kComparedPolicies, setting.policy);
  if (policy == kComparedPolicies.end()) return svg;
  const Row& row = *std::ranges::find(findings.rows, setting.maxmemory, &Row::maxmemory);
  const uint64_t misses = row.misses[policy - kComparedPolicies.begin()];
  return svg + fmt::format("<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"7\" fill=\"none\" {}/>\n", x,
                           axes.y(findings.percent(misses)), style);
}

std::string marks(const Findings& findings, const Axes& axes) {
  std::string svg;
  const std::optional<Recommendation> chosen = recommend(findings);
  // The name that is further from the middle goes on top, where the other's line cannot cross it.
  const auto inset = [&](uint64_t bytes) { return std::abs(axes.x(bytes) - (kLeft + kRight) / 2); };
  const bool present_is_outer = chosen && findings.present &&
                                inset(findings.present->maxmemory) > inset(chosen->row->maxmemory);
  if (findings.present) {
    svg += mark(findings, axes, "present", *findings.present, present_is_outer ? 1 : 0,
                R"(stroke="#555" stroke-width="1.5" stroke-dasharray="2 3")");
  }
  if (chosen) {
    svg += mark(findings, axes, is_guess(findings, *chosen) ? "best guess" : "recommended",
                {chosen->row->maxmemory, kComparedPolicies[chosen->policy]},
                present_is_outer ? 0 : 1, R"(stroke="black" stroke-width="1.5")");
  }
  return svg;
}

// A grey band behind each size whose figures are not to be relied on.
std::string doubts(const Findings& findings, const Axes& axes) {
  constexpr std::string_view kBand = R"(stroke="#e8e8e8" stroke-width="14")";
  std::string svg;
  for (const Row& row : findings.rows) {
    if (findings.error_of(row) <= kToleratedError) continue;
    svg += segment(axes.x(row.maxmemory), kTop, axes.x(row.maxmemory), kBottom, kBand);
  }
  return svg.empty() ? svg : svg + legend_entry(kColours.size() + 1, "sample too small", kBand);
}

}  // namespace

std::string plot(const Findings& findings) {
  const Axes axes(findings);
  const std::string title =
      fmt::format("Miss ratio: {} requests for {} keys", findings.requests, findings.keys);
  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="800" height="490" viewBox="0 0 800 490"
 font-family="sans-serif" font-size="13">
<title>{}</title>
<rect width="800" height="490" fill="white"/>
)",
      title);
  svg += label(kLeft, 22, "start", title) + doubts(findings, axes) + axes.draw(findings.rows);
  const double floor = axes.y(findings.percent(findings.floor));
  svg += segment(kLeft, floor, kRight, floor, kDashedGrey);
  svg += legend_entry(kColours.size(), "floor", kDashedGrey);

  for (size_t i = 0; i < kComparedPolicies.size(); ++i) {
    const std::string style = fmt::format(R"(stroke="{}" stroke-width="2")", kColours[i]);
    std::string points;
    for (const Row& row : findings.rows) {
      const double x = axes.x(row.maxmemory);
      const double y = axes.y(findings.percent(row.misses[i]));
      points += fmt::format("{:.1f},{:.1f} ", x, y);
      svg += fmt::format("<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"3\" fill=\"{}\"/>\n", x, y,
                         kColours[i]);
    }
    svg += fmt::format("<polyline points=\"{}\" fill=\"none\" {}/>\n", points, style);
    svg += legend_entry(i, config::name_of(kComparedPolicies[i]), style);
  }
  return svg + marks(findings, axes) + "</svg>\n";
}

}  // namespace larder::advise
