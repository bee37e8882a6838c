add_subdirectory(man)

foreach(program larderd larder-cli larder-advise)
  install(FILES completion.bash RENAME ${program} COMPONENT daemon
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endforeach()

install(FILES prometheus-alerts.yml DESTINATION ${CMAKE_INSTALL_DATADIR}/larder COMPONENT daemon)

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(debian)
endif()
