add_test(NAME public_data_test COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/public_data_test.py)
