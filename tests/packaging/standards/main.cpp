// Hands one Client to the units that are made of unit.cpp.
#include <cstdio>
#include <larder/testing.hpp>

using Unit = void(const larder::Client& cache, std::string (*throws)());
Unit in_17_without_exceptions, in_17, in_20;

int main() {
  const auto daemon = larder::TestDaemon::start();
  if (!daemon) {
    std::puts(daemon.message());
    return 1;
  }
  for (Unit* unit : {in_17_without_exceptions, in_17, in_20}) {
    unit(daemon->client(), []() -> std::string { throw 1; });
  }
}
