#pragma once

#include <array>

namespace larder::test {

// Where Redis's LFU counter stands, on average, after so many hits without decay.
struct LfuRow {
  int log_factor;
  int hits;  // the write that makes the key is the first
  double mean;
};

inline constexpr std::array<LfuRow, 13> kLfuTable = {{
    {0, 100, 104},
    {0, 1000, 255},
    {1, 100, 18.4},
    {1, 1000, 49.0},
    {1, 100'000, 255},
    {10, 100, 9.7},
    {10, 1000, 19.4},
    {10, 100'000, 147},
    {10, 1'000'000, 255},
    {100, 100, 6.8},
    {100, 1000, 9.8},
    {100, 100'000, 50},
    {100, 1'000'000, 147},
}};

}  // namespace larder::test
