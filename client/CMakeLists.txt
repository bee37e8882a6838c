add_library(larder_client_objects OBJECT
  src/collection_reads_api.cpp src/collection_writes_api.cpp src/commands.cpp src/commands_api.cpp
  src/compute_api.cpp src/daemon_reads.cpp src/failure.cpp src/handle.cpp src/handles_api.cpp
  src/sender.cpp src/process.cpp src/queries_api.cpp src/reader_slots.cpp src/reads_api.cpp
  src/reply.cpp src/session.cpp src/session_api.cpp src/session_leases.cpp src/session_link.cpp
  src/session_result.cpp src/thread_state.cpp src/writes_api.cpp)
target_include_directories(larder_client_objects PRIVATE include)
target_link_libraries(larder_client_objects PRIVATE larder_shm)
target_compile_definitions(larder_client_objects PRIVATE LARDER_VERSION="${PROJECT_VERSION}")
target_compile_options(larder_client_objects PRIVATE -fno-plt)
set_target_properties(larder_client_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

add_library(larder_client SHARED $<TARGET_OBJECTS:larder_client_objects>)
add_library(larder_client_static STATIC $<TARGET_OBJECTS:larder_client_objects>)
foreach(name client client_static)
  add_library(larder::${name} ALIAS larder_${name})
  set_target_properties(larder_${name} PROPERTIES
    OUTPUT_NAME larder EXPORT_NAME ${name} LINKER_LANGUAGE CXX)
  target_include_directories(larder_${name} PUBLIC
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_compile_features(larder_${name} INTERFACE cxx_std_17)
endforeach()
target_link_libraries(larder_client_static INTERFACE stdc++ pthread)
target_link_libraries(larder_client PRIVATE Threads::Threads)
set_target_properties(larder_client PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
# Never unloaded, since threads that exit later still call into it.
target_link_options(larder_client PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/src/exports.map LINKER:-z,nodelete)

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/larder)
write_basic_package_version_file(larderConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
# Relative, so that the file stays right under `cmake --install --prefix`.
file(RELATIVE_PATH prefix_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(larder.pc.in larder.pc @ONLY)

install(TARGETS larder_client larder_client_static EXPORT larder
        LIBRARY COMPONENT library NAMELINK_COMPONENT headers
        ARCHIVE COMPONENT headers)
install(EXPORT larder NAMESPACE larder:: FILE larderConfig.cmake DESTINATION ${package_dir}
        COMPONENT headers)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/larderConfigVersion.cmake DESTINATION ${package_dir}
        COMPONENT headers)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/larder.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT headers)
install(DIRECTORY include/larder TYPE INCLUDE COMPONENT headers)
