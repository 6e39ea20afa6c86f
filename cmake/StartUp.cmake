# A small job starts seven processes, and each pays for every shared library that formic links: for loading it, for
# binding its symbols, and for the libraries that it loads in turn. So the slowest ones are linked statically.
option(FORMIC_STATIC_LIBRARIES "Link some libraries statically where the system allows, for a faster start" ON)
include(CheckSourceCompiles)

# formic_prefer_static(NAME [NEEDS item...] [USES symbol...]): makes PkgConfig::NAME link libNAME.a and NEEDS, if the
# system has that archive and it links with them. With USES, only the code that those symbols reach has to link.
function(formic_prefer_static name)
  cmake_parse_arguments(arg "" "" "NEEDS;USES" ${ARGN})
  find_library(library lib${name}.a NO_CACHE)
  if(NOT FORMIC_STATIC_LIBRARIES OR NOT library)
    return()
  endif()
  if(arg_USES)
    list(TRANSFORM arg_USES PREPEND -Wl,--undefined= OUTPUT_VARIABLE CMAKE_REQUIRED_LINK_OPTIONS)
    set(CMAKE_REQUIRED_LIBRARIES ${library} ${arg_NEEDS})
  else()
    set(CMAKE_REQUIRED_LIBRARIES -Wl,--whole-archive ${library} -Wl,--no-whole-archive ${arg_NEEDS})
  endif()
  check_source_compiles(CXX "int main() {}" FORMIC_STATIC_${name})
  if(FORMIC_STATIC_${name})
    set_target_properties(PkgConfig::${name} PROPERTIES INTERFACE_LINK_LIBRARIES "${library};${arg_NEEDS}")
  endif()
endfunction()

# The shared libarchive loads libxml2 and ICU for the xar format, and conda-forge's also loads LZO, which is under
# the GPL. --gc-sections drops the formats that Formic never calls, and with them the need for those libraries.
if(FORMIC_ENVIRONMENT)
  set(archive_needs -L${FORMIC_ENVIRONMENT}/lib -lcrypto -pthread)
else()
  set(archive_needs -l:libacl.so.1 -l:libnettle.so.8)
endif()
formic_prefer_static(archive
  NEEDS -Wl,--gc-sections ${archive_needs} -l:liblzma.so.5 -lbz2 -llz4 -lz -lzstd
  USES archive_read_support_format_zip archive_write_disk_new archive_write_set_format_gnutar)
formic_prefer_static(re2 NEEDS -pthread)
formic_prefer_static(sqlite3 NEEDS -pthread ${CMAKE_DL_LIBS})

# Only programs can take Cap'n Proto's archives, since they are not position-independent.
find_library(capnp_archive libcapnp.a NO_CACHE)
find_library(kj_archive libkj.a NO_CACHE)
if(FORMIC_STATIC_LIBRARIES AND capnp_archive AND kj_archive AND NOT FORMIC_ENVIRONMENT)
  set(FORMIC_CAPNP_ARCHIVES ${capnp_archive} ${kj_archive})
  set(is_program "$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>")
  set_target_properties(formic_capnp PROPERTIES INTERFACE_LINK_LIBRARIES
    "$<IF:${is_program},${capnp_archive},CapnProto::capnp>;$<${is_program}:${kj_archive}>")
  target_include_directories(formic_capnp SYSTEM INTERFACE ${CAPNP_INCLUDE_DIRECTORY})
endif()

# ZeroMQ calls Kerberos, which is seven libraries, only for a socket whose own options ask for it. None of Formic's do.
set(no_kerberos GSS_C_NT_HOSTBASED_SERVICE GSS_C_NT_USER_NAME gss_accept_sec_context gss_acquire_cred
  gss_delete_sec_context gss_display_name gss_import_name gss_init_sec_context gss_release_buffer gss_release_cred
  gss_release_name gss_unwrap gss_wrap)
list(TRANSFORM no_kerberos REPLACE "(.+)" "-Wl,--defsym=\\1=zmq_errno")
formic_prefer_static(zmq NEEDS -l:libnorm.a -l:libprotokit.a -lbsd ${no_kerberos} -lpgm -lsodium -pthread)
