cmake_minimum_required(VERSION 3.25)
# C is enabled for the checks that Cap'n Proto's CMake package runs.
project(Formic VERSION 0.2.0 LANGUAGES C CXX)

include(CMakeDependentOption)
option(FORMIC_PROGRAM "Build the formic program, not only the library for jobs" ${PROJECT_IS_TOP_LEVEL})
cmake_dependent_option(FORMIC_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL} FORMIC_PROGRAM OFF)
cmake_dependent_option(FORMIC_PYTHON "Build the Python package" OFF FORMIC_PROGRAM OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

set(FORMIC_JOB_FOLDERS
  common/base common/model common/process common/storage common/wire tasktracker/engine)
if(NOT FORMIC_PROGRAM)
  foreach(folder IN LISTS FORMIC_JOB_FOLDERS)
    add_subdirectory(${folder})
  endforeach()
  return()
endif()

if(FORMIC_TESTS)
  enable_testing()
endif()

file(GLOB folders CONFIGURE_DEPENDS
  common/*/CMakeLists.txt jobtracker/*/CMakeLists.txt tasktracker/*/CMakeLists.txt
  examples/CMakeLists.txt cli/CMakeLists.txt)
if(FORMIC_PYTHON)
  list(APPEND folders python/CMakeLists.txt)
endif()
if(FORMIC_TESTS)
  file(GLOB test_folders CONFIGURE_DEPENDS tests/*/CMakeLists.txt)
endif()
foreach(list_file IN LISTS folders test_folders)
  cmake_path(GET list_file PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(packaging)
endif()
