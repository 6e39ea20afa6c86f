# Makes, in the working folder, the files that follow from the built program FORMIC.
execute_process(COMMAND ${FORMIC} man-page COMMAND gzip -9n OUTPUT_FILE formic.1.gz COMMAND_ERROR_IS_FATAL ANY)

# A job links its libraries by the names that the program loads them by, and so needs no development package.
execute_process(COMMAND ${OBJDUMP} -p ${FORMIC} OUTPUT_VARIABLE headers COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL
  "lib(archive|bz2|capnp|crypto|expat|fmt|hwy|iconv|isal|kj|lz4|lzma|nettle|xxhash|z|zstd)(-[0-9.]+)?\\.so[0-9.]*"
  JOB_SONAMES "${headers}")
list(REMOVE_DUPLICATES JOB_SONAMES)
file(READ ${CMAKE_CURRENT_LIST_DIR}/FormicConfig.cmake.in template)
string(CONFIGURE "${template}" config @ONLY)
file(WRITE FormicConfig.cmake "${config}")
