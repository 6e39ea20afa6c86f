# `./dev` holds the Debian package names, and packaging/tarball-environment.txt those of conda-forge.

# What the library for jobs needs.
find_package(Boost 1.81 REQUIRED CONFIG)
# Later releases of Boost have dropped what this one deprecates.
target_compile_definitions(Boost::headers INTERFACE BOOST_ASIO_NO_DEPRECATED)
find_package(CapnProto REQUIRED CONFIG)
find_package(fmt REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED CONFIG)
find_package(BZip2 REQUIRED)
find_package(EXPAT REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(archive REQUIRED IMPORTED_TARGET libarchive)
pkg_check_modules(hwy REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(lz4 REQUIRED IMPORTED_TARGET liblz4)
pkg_check_modules(lzma REQUIRED IMPORTED_TARGET liblzma)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

add_library(formic_capnp INTERFACE)
target_link_libraries(formic_capnp INTERFACE CapnProto::capnp)

# iconv is part of glibc. A conda environment has GNU libiconv's header, which hides glibc's.
add_library(formic_iconv INTERFACE)
if(FORMIC_ENVIRONMENT)
  target_link_libraries(formic_iconv INTERFACE ${FORMIC_ENVIRONMENT}/lib/libiconv.so)
endif()

# A small job starts seven processes, and each pays for every shared library. So these two are not linked:
# common/storage/s3/client loads them when it first needs them.
pkg_check_modules(loaded_later REQUIRED libcurl libcrypto>=3)
add_library(formic_loaded_later INTERFACE)
target_include_directories(formic_loaded_later SYSTEM INTERFACE ${loaded_later_INCLUDE_DIRS})
target_link_libraries(formic_loaded_later INTERFACE ${CMAKE_DL_LIBS})

if(NOT FORMIC_PROGRAM)
  return()
endif()

find_package(CLI11 REQUIRED CONFIG)
find_package(Eigen3 REQUIRED CONFIG)
find_package(spdlog REQUIRED CONFIG)
find_package(tomlplusplus REQUIRED CONFIG)

pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET re2)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(sqlite3 REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(zmq REQUIRED IMPORTED_TARGET libzmq)

include(${CMAKE_CURRENT_LIST_DIR}/StartUp.cmake)

find_file(FORMIC_CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js NO_CMAKE_FIND_ROOT_PATH REQUIRED
  DOC "Chart.js 3, for the dashboard")

if(FORMIC_TESTS)
  find_package(GTest REQUIRED CONFIG)
endif()
