// Counts its own runs in the cache.
#include <iostream>
#include <larder/larder.hpp>

int main() {
  const auto cache = larder::Client::open();
  if (!cache) {
    std::cerr << cache.message() << '\n';
    return 1;
  }
  const auto visits = cache->incr("visits", 1);
  if (!visits) {
    std::cerr << visits.message() << '\n';
    return 1;
  }
  std::cout << "visit " << visits->value << '\n';
}
