/* Counts its own runs in the cache.
 *
 *   cc visits.c $(pkg-config --cflags --libs larder) -o visits
 */
#include <inttypes.h>
#include <larder/larder.h>
#include <stdio.h>

int main(void) {
  larder_client* cache = NULL;
  int64_t visits = 0;
  if (larder_open(NULL, NULL, &cache) != LARDER_OK ||
      larder_incr(cache, "visits", 6, 1, LARDER_NO_TTL, &visits) != LARDER_OK) {
    fprintf(stderr, "%s\n", larder_last_error());
    return 1;
  }
  printf("visit %" PRId64 "\n", visits);
  larder_close(cache);
  return 0;
}
