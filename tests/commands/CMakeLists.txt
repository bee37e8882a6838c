larder_test(commands
  SOURCES delete_matching_test.cpp slices_model_test.cpp slices_test.cpp transaction_test.cpp
          transfer_test.cpp
  LINK store_rig larder_ipc larder_resp larder_test_support)
larder_pytests()
