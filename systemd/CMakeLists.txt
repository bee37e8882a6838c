# systemd reads lib/ itself, never lib64/ or a multiarch folder.
set(unit_dir lib/systemd/system)
install(FILES larder.sysusers DESTINATION lib/sysusers.d RENAME larder.conf COMPONENT daemon)
# Where systemd does not look: the network is for the operator to turn on.
install(FILES network.conf DESTINATION ${CMAKE_INSTALL_DATADIR}/larder COMPONENT daemon)

configure_file(install.cmake.in install.cmake @ONLY)
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/install.cmake COMPONENT daemon)
