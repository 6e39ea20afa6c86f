# Designated initialisers leave fields at their defaults on purpose, hence the one exception.
set(FORMIC_WARNINGS -Wall -Wextra -Wshadow -Wno-missing-field-initializers)

# formic_compile_by_folder(TARGET source...): the sources of each folder become one translation unit, which
# compiles four times as fast as they do one by one. So a file's local names must be unique in its folder.
function(formic_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  target_compile_options(${target} PRIVATE ${FORMIC_WARNINGS} -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=
    $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)  # GCC takes an included source file for a header.
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# formic_test(NAME FOLDER [LIBRARY...]): one GoogleTest program from the sources in FOLDER.
function(formic_test name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(NOT FORMIC_TESTS OR NOT sources)
    return()
  endif()
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${ARGN} formic_support GTest::gmock GTest::gtest_main)
  # Test bodies are mostly macros, which are slow to optimise and gain nothing from it.
  target_compile_options(${name} PRIVATE -O0)
  formic_compile_by_folder(${name} ${sources})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

# formic_library(NAME [PUBLIC lib...] [PRIVATE lib...] [TEST lib...] [APART file...] [EXCLUDE regex]): the target
# formic_NAME from the sources in this folder, and NAME_test from its mirror under tests/unit. Files that are APART
# are compiled alone, so that a program links them only if it uses them.
#
# The library's headers are reached through a tree that holds a link to this folder alone, so an include of a folder
# that is not a declared dependency fails to compile.
function(formic_library name)
  cmake_parse_arguments(arg "" "EXCLUDE" "PUBLIC;PRIVATE;TEST;APART" ${ARGN})
  list(TRANSFORM arg_APART PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(link ${PROJECT_BINARY_DIR}/include/${name}/${folder})
  cmake_path(GET link PARENT_PATH link_parent)
  file(MAKE_DIRECTORY ${link_parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${link} SYMBOLIC)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  if(arg_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${arg_EXCLUDE})
  endif()
  add_library(formic_${name} STATIC ${sources})
  if(folder IN_LIST FORMIC_JOB_FOLDERS)  # The Python extension links these too.
    set_target_properties(formic_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
    target_compile_options(formic_${name} PRIVATE -fno-semantic-interposition)
  endif()
  target_include_directories(formic_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include/${name}>)
  target_link_libraries(formic_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  list(REMOVE_ITEM sources ${arg_APART})
  formic_compile_by_folder(formic_${name} ${sources})
  formic_test(${name}_test ${PROJECT_SOURCE_DIR}/tests/unit/${folder} formic_${name} ${arg_TEST})
endfunction()

# formic_schema(TARGET FILE): compiles the Cap'n Proto schema NAME.capnp into TARGET, whose sources include it as
# "NAME.capnp.h", after common/wire/convert.h.
function(formic_schema target file)
  cmake_path(ABSOLUTE_PATH file)
  cmake_path(GET file PARENT_PATH CAPNPC_SRC_PREFIX)
  capnp_generate_cpp(sources headers ${file})
  target_sources(${target} PRIVATE ${sources} ${headers})
  target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${target} PRIVATE formic_wire formic_capnp)
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang) # shape.h has a declaration that Clang needs before Cap'n Proto's headers.
    set_source_files_properties(${sources} PROPERTIES
      COMPILE_OPTIONS "-include;${PROJECT_SOURCE_DIR}/common/wire/shape.h")
  endif()
endfunction()
