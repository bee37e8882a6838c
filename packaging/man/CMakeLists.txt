# Each page takes its options and commands from the program's own --help.
set(pages)
foreach(program larderd larder-cli larder-advise)
  set(page ${program}.1)
  set(converter ${CMAKE_CURRENT_SOURCE_DIR}/help_to_man.awk)
  configure_file(${page}.in ${page}.in @ONLY)
  add_custom_command(OUTPUT ${page}.gz
    COMMAND ${program} --help > ${program}.help
    COMMAND awk -f ${converter} ${program}.help ${page}.in > ${page}
    COMMAND gzip -9nf ${page}
    DEPENDS ${program} ${converter} ${CMAKE_CURRENT_BINARY_DIR}/${page}.in
    VERBATIM)
  list(APPEND pages ${CMAKE_CURRENT_BINARY_DIR}/${page}.gz)
endforeach()

add_custom_target(larder_man_pages ALL DEPENDS ${pages})
install(FILES ${pages} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT daemon)
