include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_library(tilefold SHARED)
add_library(tilefold::tilefold ALIAS tilefold)
target_link_libraries(tilefold PRIVATE tilefold_objects)
target_compile_features(tilefold PUBLIC cxx_std_20)
target_include_directories(tilefold PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# The pool's threads outlive any dlclose, so their code must too.
target_link_options(tilefold PRIVATE LINKER:-z,nodelete ${TILEFOLD_KEEP_STATICS})
set_target_properties(tilefold PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/tilefold)
write_basic_package_version_file(tilefold-config-version.cmake COMPATIBILITY SameMajorVersion)
install(TARGETS tilefold EXPORT tilefold COMPONENT library)
install(DIRECTORY include/tilefold TYPE INCLUDE COMPONENT library)
install(EXPORT tilefold NAMESPACE tilefold:: FILE tilefold-config.cmake DESTINATION ${package_directory} COMPONENT library)
install(FILES ${PROJECT_BINARY_DIR}/tilefold-config-version.cmake DESTINATION ${package_directory} COMPONENT library)

# The prefix is found from where the file lies, since it may be chosen only when installing.
file(RELATIVE_PATH up_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tilefold.pc.in tilefold.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tilefold.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT library)
install(FILES LICENSE TYPE DOC COMPONENT library)
install(DIRECTORY licences/ DESTINATION ${CMAKE_INSTALL_DOCDIR}/third-party COMPONENT library)
