formic_library(examples PUBLIC formic::job PRIVATE formic_base PkgConfig::re2 TEST formic_sequential formic_sim PkgConfig::re2 EXCLUDE "/programs/")

# Each is also a program of its own, built as a user's job would be: formic run build/examples/NAME ...
foreach(name wordcount sort grep inverted_index totals join tfidf pagerank)
  add_executable(example_${name} programs/${name}.cpp)
  target_link_libraries(example_${name} PRIVATE formic::job)
  target_compile_options(example_${name} PRIVATE ${FORMIC_WARNINGS})
  set_target_properties(example_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endforeach()
target_link_libraries(example_grep PRIVATE PkgConfig::re2)

if(TARGET examples_test)
  add_dependencies(examples_test example_sort example_wordcount)
  target_compile_definitions(examples_test PRIVATE SORT_PROGRAM="$<TARGET_FILE:example_sort>"
                                                   WORDCOUNT_PROGRAM="$<TARGET_FILE:example_wordcount>")
endif()
