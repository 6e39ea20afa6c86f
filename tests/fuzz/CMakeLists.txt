option(FORMIC_FUZZ "Build the libFuzzer programs; the fuzz preset has the flags that they need" OFF)

# formic_fuzz_target(NAME SOURCES file... LINK lib... LIBRARIES lib...): the target in NAME.cpp.
#
# The program fuzz_NAME is made from SOURCES and LINK, so that little is compiled with instrumentation.
# In any other build NAME.cpp is part of fuzz_test, which links the LIBRARIES that hold those sources.
function(formic_fuzz_target name)
  cmake_parse_arguments(arg "" "" "SOURCES;LINK;LIBRARIES" ${ARGN})
  list(TRANSFORM arg_SOURCES PREPEND ${PROJECT_SOURCE_DIR}/)
  if(FORMIC_FUZZ)
    add_executable(fuzz_${name} ${name}.cpp libfuzzer_entry.cpp ${arg_SOURCES})
    target_compile_definitions(fuzz_${name} PRIVATE FORMIC_FUZZ_TARGET=${name})
    target_link_libraries(fuzz_${name} PRIVATE formic_fuzz_scratch formic_model ${arg_LINK})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers fuzz_${name})
  else()
    target_link_libraries(fuzz_test PRIVATE ${arg_LINK} ${arg_LIBRARIES})
  endif()
endfunction()

include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/tasktracker/engine/include)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/common/wire)

if(FORMIC_FUZZ)
  add_custom_target(fuzzers)
  add_library(formic_fuzz_scratch STATIC ../support/temp_folder.cpp)
  target_link_libraries(formic_fuzz_scratch PUBLIC formic_base)
else()
  formic_test(fuzz_test ${CMAKE_CURRENT_SOURCE_DIR})
  # The entry is unused here, but is compiled so that the linter sees it.
  target_compile_definitions(fuzz_test PRIVATE FORMIC_FUZZ_TARGET=traces)
endif()

formic_fuzz_target(csv_tables
  LINK formic_storage)

formic_fuzz_target(messages
  SOURCES common/rpc/transfer/protocol.cpp
  LINK formic_wire formic_capnp
  LIBRARIES formic_rpc)

formic_fuzz_target(s3_replies
  SOURCES common/storage/s3/client/escaping.cpp common/storage/s3/client/replies.cpp
  LINK EXPAT::EXPAT
  LIBRARIES formic_storage)

formic_fuzz_target(shuffle_blocks
  SOURCES
    tasktracker/engine/map_output.cpp tasktracker/engine/run_file.cpp tasktracker/engine/run_reader.cpp
    tasktracker/shuffle/folder.cpp tasktracker/shuffle/output_reader.cpp tasktracker/shuffle/protocol.cpp
    tasktracker/state/state_dir.cpp tasktracker/state/state_protocol.cpp tasktracker/state/tree.cpp
  LINK formic_rpc PkgConfig::lz4 PkgConfig::xxhash
  LIBRARIES formic_engine formic_shuffle formic_state)

formic_fuzz_target(streaming_options
  SOURCES
    common/storage/local/paths.cpp tasktracker/pipe/text.cpp
    tasktracker/hadoop/aggregate.cpp tasktracker/hadoop/flags.cpp tasktracker/hadoop/job_conf.cpp
    tasktracker/hadoop/keys.cpp tasktracker/hadoop/properties.cpp
  LINK EXPAT::EXPAT
  LIBRARIES formic_hadoop)

formic_fuzz_target(traces
  SOURCES jobtracker/policy/planner/problem.cpp jobtracker/sim/traces.cpp
  LIBRARIES formic_sim)

if(FORMIC_FUZZ)
  formic_schema(fuzz_messages ${PROJECT_SOURCE_DIR}/common/rpc/transfer/transfer.capnp)
  formic_schema(fuzz_shuffle_blocks ${PROJECT_SOURCE_DIR}/tasktracker/shuffle/shuffle.capnp)
  formic_schema(fuzz_shuffle_blocks ${PROJECT_SOURCE_DIR}/tasktracker/state/state.capnp)
  # The generated schemas too need what shape.h does for Clang.
  target_compile_options(formic_wire PRIVATE -include ${PROJECT_SOURCE_DIR}/common/wire/shape.h)
endif()
