// The tests' client in the guest.
//
//   client write NAME STEPS   takes that many steps, and prints "NAME STEP" after each
//   client check NAME STEPS   prints how many keys of those steps are lost, wrong, or back again
//   client fill NAME COUNT    stores that many values of 64 KiB, which do not compress
//
// A step stores a key to keep and a key to delete later, and deletes such a key of an earlier step.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <larder/larder.hpp>
#include <random>
#include <string>

namespace {

// A key lives for this many steps before it is deleted, so that every snapshot holds some of them.
constexpr long kStepsBeforeDelete = 20;
constexpr size_t kFillValueSize = 64 << 10;

void require(const larder::Status& status) {
  if (!status.failed()) return;
  std::fprintf(stderr, "%s\n", status.message());
  std::exit(EXIT_FAILURE);
}

std::string kept_key(const std::string& name, long step) {
  return name + ":kept:" + std::to_string(step);
}

std::string deleted_key(const std::string& name, long step) {
  return name + ":deleted:" + std::to_string(step);
}

// The sizes vary, so that records end at all places in the disk's blocks.
std::string value_of(long step) {
  return std::to_string(step) + std::string(step * 131 % 5000, static_cast<char>('a' + step % 26));
}

void write_steps(const larder::Client& cache, const std::string& name, long steps) {
  for (long step = 1; step <= steps; ++step) {
    require(cache.set(deleted_key(name, step), "present"));
    require(cache.set(kept_key(name, step), value_of(step)));
    if (step > kStepsBeforeDelete) require(cache.del(deleted_key(name, step - kStepsBeforeDelete)));
    std::printf("%s %ld\n", name.c_str(), step);
    std::fflush(stdout);
  }
}

void check_steps(const larder::Client& cache, const std::string& name, long steps) {
  long lost = 0;
  long wrong = 0;
  long back = 0;
  for (long step = 1; step <= steps; ++step) {
    const auto kept = cache.get(kept_key(name, step));
    require(kept);
    if (kept.miss()) ++lost;
    if (kept && *kept != value_of(step)) ++wrong;
    const larder::Status deleted = cache.exists(deleted_key(name, step));
    require(deleted);
    if (deleted && step + kStepsBeforeDelete <= steps) ++back;
  }
  std::printf("%ld %ld %ld\n", lost, wrong, back);
}

void fill(const larder::Client& cache, const std::string& name, long count) {
  std::mt19937_64 random;
  std::string value(kFillValueSize, 0);
  for (long number = 1; number <= count; ++number) {
    for (size_t at = 0; at < value.size(); at += sizeof(uint64_t)) {
      const uint64_t word = random();
      std::memcpy(&value[at], &word, sizeof word);
    }
    require(cache.set(kept_key(name, number), value));
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc == 4 ? argv[1] : "";
  const auto action = mode == "write"   ? write_steps
                      : mode == "check" ? check_steps
                      : mode == "fill"  ? fill
                                        : nullptr;
  if (action == nullptr) {
    std::fputs("usage: client write|check|fill NAME NUMBER\n", stderr);
    return EXIT_FAILURE;
  }
  const auto cache = larder::Client::open({.timeout = std::chrono::minutes(2)});
  require(cache);
  action(*cache, argv[2], std::stol(argv[3]));
  return EXIT_SUCCESS;
}
