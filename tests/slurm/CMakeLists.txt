add_test(NAME slurm_test COMMAND ${CMAKE_COMMAND} -E env FORMIC=$<TARGET_FILE:formic>
  PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/harness python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/run.py)
set_tests_properties(slurm_test PROPERTIES SKIP_RETURN_CODE 77)
