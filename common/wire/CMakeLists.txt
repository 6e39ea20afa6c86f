# A job speaks only the task protocol.
set(schemas basics.capnp task.capnp)
set(unused)
if(FORMIC_PROGRAM)
  list(APPEND schemas jobs.capnp cluster.capnp records.capnp)
else()
  set(unused EXCLUDE "/(checks|cluster_codec)\\.cpp$")
endif()

formic_library(wire PUBLIC formic_model PRIVATE formic_capnp TEST formic_capnp
  APART checks.cpp cluster_codec.cpp task_codec.cpp ${unused})

capnp_generate_cpp(schema_sources schema_headers ${schemas})
target_sources(formic_wire PRIVATE ${schema_sources} ${schema_headers})
target_include_directories(formic_wire SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

if(TARGET wire_test)
  target_include_directories(wire_test SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endif()
