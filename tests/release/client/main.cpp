// A program written against the released header, which the tests run with either library:
//
//   release-client SOCKET
//
// It takes the name of a step from each line of its input, and prints a line once that step is
// done, so that a test can act on the daemon in between. A wrong result ends it with status 1.
#include <iostream>
#include <optional>

#include "tests/release/client/checks.hpp"
#include "tests/release/client/collections.hpp"
#include "tests/release/client/fixed_keys.hpp"
#include "tests/release/client/load.hpp"
#include "tests/release/client/operations.hpp"

namespace larder::test {
namespace {

constexpr int kReaders = 3;

class Steps {
 public:
  explicit Steps(std::string socket) : socket_(std::move(socket)) {}

  // Returns the numbers that the test needs.
  std::vector<int> run(const std::string& step) {
    if (step == "open") {
      client_ = open_database(socket_, 0);
    } else if (step == "check-operations") {
      check_operations(socket_);
    } else if (step == "check-collections") {
      return {check_collections(client_)};
    } else if (step == "write") {
      write_fixed_keys(client_);
    } else if (step == "read") {
      read_fixed_keys(client_);
      return {kFixedHits, kFixedMisses};
    } else if (step == "read-in-threads-that-end") {
      in_threads(kReaders, [&](int) { read_fixed_keys(client_); });
      return {kReaders * kFixedHits, kReaders * kFixedMisses};
    } else if (step == "read-in-threads-that-stay") {
      for (int i = 0; i < kReaders; ++i) add_staying_reader();
      return {kReaders * kFixedHits, kReaders * kFixedMisses};
    } else if (step == "start-load") {
      load_.emplace(client_);
    } else if (step == "await-rounds") {
      load_.value().await_rounds();
    } else if (step == "finish-load") {
      load_.value().finish();
      return {load_->unknown_outcomes()};
    } else {
      throw std::invalid_argument("there is no step called " + step);
    }
    return {};
  }

 private:
  // Returns once the thread has read. It makes no other call, and lives as long as the program.
  void add_staying_reader() {
    std::packaged_task<void()> read([this] { read_fixed_keys(client_); });
    std::future<void> done = read.get_future();
    readers_.emplace_back([read = std::move(read)](const std::stop_token& stop) mutable {
      read();
      while (!stop.stop_requested()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    });
    done.get();
  }

  std::string socket_;
  Handle client_;
  std::optional<Load> load_;
  std::vector<std::jthread> readers_;
};

}  // namespace
}  // namespace larder::test

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: release-client SOCKET, with the name of a step on each line of input\n";
    return 2;
  }
  larder::test::Steps steps(argv[1]);
  try {
    for (std::string step; std::getline(std::cin, step);) {
      const std::vector<int> numbers = steps.run(step);
      std::cout << "done";
      for (const int number : numbers) std::cout << ' ' << number;
      std::cout << std::endl;
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    // The destructors would wait for threads, which may be waiting for a daemon that is gone.
    std::_Exit(1);
  }
}
