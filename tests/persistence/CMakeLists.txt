larder_test(restart SOURCES churn_test.cpp meddling_test.cpp restart_test.cpp
            LINK larder_test_support larder_shm)

add_executable(larder-torture ledger.cpp torture.cpp workers.cpp)
target_link_libraries(larder-torture PRIVATE larder_test_support)
foreach(mode none snapshot journal)
  add_test(NAME torture_${mode} COMMAND larder-torture --kills 40 --persistence ${mode})
  set_tests_properties(torture_${mode} PROPERTIES TIMEOUT 300)
endforeach()
