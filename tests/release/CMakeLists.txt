# Holds today's programs to what the release promised. The pins need nothing but today's source.
larder_test(release_pins
  SOURCES channel_layout_test.cpp disk_layout_test.cpp reply_bytes_test.cpp request_bytes_test.cpp
          segment_layout_test.cpp
  LINK larder_test_support larder_shm)
# Boost's queues keep Channel from having a standard layout, but GCC and Clang know its offsets.
target_compile_options(release_pins_test PRIVATE -Wno-invalid-offsetof)
