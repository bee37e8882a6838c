find_package(absl REQUIRED)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)
pkg_check_modules(lmdb REQUIRED IMPORTED_TARGET lmdb)

add_executable(larder-bench
               bench.cpp collection_writes.cpp collections.cpp connections.cpp cpu.cpp crowds.cpp
               durability.cpp field_reads.cpp footprint.cpp holds.cpp hot_keys.cpp larder_store.cpp
               lmdb_store.cpp main.cpp map_store.cpp misses.cpp near_cache.cpp redis_benchmark.cpp
               redis_connection.cpp redis_store.cpp resp.cpp speed.cpp upkeep.cpp waking.cpp
               workload.cpp)
target_link_libraries(larder-bench PRIVATE larder_base larder_test_support absl::flat_hash_map
                                           PkgConfig::hiredis PkgConfig::lmdb)

# Only that every row runs and every read hits. No figure is judged.
add_test(NAME bench_smoke COMMAND larder-bench --keys 2000 --reads 5000 --rounds 1 --watch-ms 50)
set_tests_properties(bench_smoke PROPERTIES TIMEOUT 120)
