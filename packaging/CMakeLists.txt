# An installed tree may be moved, so its layout is fixed and every path in it is relative.
set(documents share/doc/formic)

# RPATH, unlike RUNPATH, also serves the libraries that those libraries need.
set_target_properties(formic PROPERTIES
  INSTALL_RPATH "$ORIGIN/../lib/formic" INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
target_link_options(formic PRIVATE LINKER:--disable-new-dtags)

# All that a user's job links, as one archive.
list(TRANSFORM FORMIC_JOB_FOLDERS REPLACE ".*/(.*)" "$<TARGET_OBJECTS:formic_\\1>" OUTPUT_VARIABLE job_objects)
add_library(formic_job_archive STATIC ${job_objects})
set_target_properties(formic_job_archive PROPERTIES OUTPUT_NAME formic_job LINKER_LANGUAGE CXX)

set(here ${CMAKE_CURRENT_BINARY_DIR})
add_custom_command(
  OUTPUT formic.1.gz FormicConfig.cmake
  COMMAND ${CMAKE_COMMAND} -DFORMIC=$<TARGET_FILE:formic> -DOBJDUMP=${CMAKE_OBJDUMP}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/generate.cmake
  DEPENDS formic generate.cmake FormicConfig.cmake.in
  VERBATIM)
add_custom_target(installable ALL DEPENDS formic.1.gz FormicConfig.cmake)
add_dependencies(installable formic_job_archive)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(FormicConfigVersion.cmake COMPATIBILITY SameMajorVersion)

install(TARGETS formic DESTINATION bin)
install(TARGETS formic_job_archive DESTINATION lib)
if(FORMIC_STATIC_LIBRARIES AND FORMIC_STATIC_archive)
  get_target_property(archive_libraries PkgConfig::archive INTERFACE_LINK_LIBRARIES)
  list(GET archive_libraries 0 static_archive)
  install(FILES ${static_archive} DESTINATION lib RENAME libformic_libarchive.a)
endif()
foreach(archive IN LISTS FORMIC_CAPNP_ARCHIVES)
  get_filename_component(name ${archive} NAME)
  install(FILES ${archive} DESTINATION lib RENAME libformic_${name})
endforeach()
install(DIRECTORY ../tasktracker/engine/include/formic DESTINATION include)
install(FILES ${here}/FormicConfig.cmake ${here}/FormicConfigVersion.cmake DESTINATION lib/cmake/Formic)
install(FILES ${here}/formic.1.gz DESTINATION share/man/man1)
install(FILES completion/formic.bash DESTINATION share/bash-completion/completions RENAME formic)
install(FILES completion/formic.zsh DESTINATION share/zsh/vendor-completions RENAME _formic)
install(FILES completion/formic.fish DESTINATION share/fish/vendor_completions.d)
install(DIRECTORY snakemake DESTINATION share/formic USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
install(DIRECTORY systemd/ DESTINATION share/systemd/user)
install(FILES ../LICENSE ../NOTICE ../README.md ../CHANGELOG.md DESTINATION ${documents})
install(FILES ../NOTICE DESTINATION ${documents} RENAME copyright)
install(DIRECTORY ../docs ../examples DESTINATION ${documents} USE_SOURCE_PERMISSIONS
  PATTERN CMakeLists.txt EXCLUDE PATTERN __pycache__ EXCLUDE)

set(debian_packages_compiled_in libjs-chart.js)
if(FORMIC_ENVIRONMENT)
  set(CPACK_GENERATOR TGZ)
  install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND python3
    \"${CMAKE_CURRENT_SOURCE_DIR}/carry_libraries.py\" \"${FORMIC_ENVIRONMENT}\" \"\${CMAKE_INSTALL_PREFIX}\")")
else()
  set(CPACK_GENERATOR DEB)
  list(APPEND debian_packages_compiled_in libboost${Boost_VERSION_MAJOR}.${Boost_VERSION_MINOR}-dev libcli11-dev
    cppzmq-dev libarchive-dev libcapnp-dev libeigen3-dev libhwy-dev libnorm-dev libre2-dev
    libsqlite3-dev libzmq3-dev nlohmann-json3-dev)
endif()
foreach(package IN LISTS debian_packages_compiled_in)
  file(REAL_PATH /usr/share/doc/${package}/copyright terms)
  install(FILES ${terms} DESTINATION ${documents}/third-party RENAME ${package} OPTIONAL)
endforeach()

set(CPACK_PACKAGE_NAME formic)
set(CPACK_PACKAGE_CONTACT "The Formic authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "MapReduce job tracker that learns which workers to trust")
set(CPACK_PACKAGE_DESCRIPTION "Runs MapReduce jobs, Hadoop Streaming jobs and arrays of commands.
Includes the headers and the library for writing jobs in C++.")
set(CPACK_PACKAGE_FILE_NAME formic-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_MONOLITHIC_INSTALL ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION utils)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# What S3 loads as it runs, which dpkg-shlibdeps cannot see.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libcurl4 | libcurl4t64, libssl3 | libssl3t64, ca-certificates")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake, g++")
include(CPack)
