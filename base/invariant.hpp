#pragma once

#include <cstdio>
#include <cstdlib>

namespace larder {

[[noreturn, gnu::cold, gnu::noinline]] inline void break_invariant(const char* claim,
                                                                   const char* function) {
  std::fprintf(stderr, "larderd has a bug, and stops before it does harm: in %s, %s is false\n",
               function, claim);
  std::abort();
}

}  // namespace larder

// For what only a bug can make false, and never for what a client or a file supplied. It stays on
// in every build: a restart is warm and rebuilds the bookkeeping, whereas going on could hand out
// memory that a key is using.
#define LARDER_INVARIANT(claim) \
  (__builtin_expect(!(claim), 0) ? ::larder::break_invariant(#claim, __func__) : void())
