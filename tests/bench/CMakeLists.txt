add_executable(stand_ins stand_ins.cpp)
target_link_libraries(stand_ins PRIVATE formic_config formic_rpc)
add_executable(countries countries.cpp)
target_link_libraries(countries PRIVATE formic::job)

foreach(program stand_ins countries)
  target_compile_options(${program} PRIVATE ${FORMIC_WARNINGS})
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endforeach()
