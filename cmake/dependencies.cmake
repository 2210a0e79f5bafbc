function(tilefold_require found what)
  if(NOT found)
    # CMake wraps a message, unless it starts with a space.
    message(FATAL_ERROR " Tilefold needs ${what}. On Debian or Ubuntu: sudo apt-get install llvm-19-dev libzstd-dev"
      " zlib1g-dev libfmt-dev libxxhash-dev libdlpack-dev libboost-context1.81-dev")
  endif()
endfunction()

if(TILEFOLD_CPU)
  find_program(TILEFOLD_LLVM_CONFIG NAMES llvm-config-19 llvm-config)

  function(llvm_config result)
    execute_process(COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} ${TILEFOLD_LLVM_CONFIG} --link-static ${ARGN}
      OUTPUT_VARIABLE output ERROR_QUIET)
    separate_arguments(output UNIX_COMMAND "${output}")
    set(${result} "${output}" PARENT_SCOPE)
  endfunction()

  llvm_config(llvm_version --version)
  llvm_config(llvm_headers --includedir)
  llvm_config(TILEFOLD_LLVM_LIBRARIES --libfiles orcjit native asmparser linker)
  if(NOT llvm_version MATCHES "^19\\." OR NOT TILEFOLD_LLVM_LIBRARIES OR NOT EXISTS "${llvm_headers}/llvm")
    unset(TILEFOLD_LLVM_CONFIG CACHE)
    tilefold_require(FALSE "LLVM 19 with its static libraries")
  endif()
  set(TILEFOLD_LLVM_FLAGS -isystem ${llvm_headers})

  # llvm-config also lists libraries, such as Z3, that are needed only by parts of LLVM which we do not link.
  find_library(TILEFOLD_ZLIB z)
  find_library(TILEFOLD_ZSTD zstd)
  tilefold_require("${TILEFOLD_ZLIB}" zlib)
  tilefold_require("${TILEFOLD_ZSTD}" zstd)
  list(APPEND TILEFOLD_LLVM_LIBRARIES ${TILEFOLD_ZLIB} ${TILEFOLD_ZSTD} ${CMAKE_DL_LIBS})
endif()

find_package(Threads REQUIRED)
set(TILEFOLD_HEADERS "" CACHE PATH
  "For a machine without fmt, xxHash, DLPack and Boost: a folder with their headers and libboost_context.a")
if(TILEFOLD_HEADERS)
  set(fmt_FOUND TRUE)
  add_library(fmt::fmt INTERFACE IMPORTED)
  target_include_directories(fmt::fmt INTERFACE ${TILEFOLD_HEADERS})
  target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
else()
  find_package(fmt 9 QUIET)
endif()
find_path(TILEFOLD_XXHASH_HEADERS xxhash.h HINTS ${TILEFOLD_HEADERS})
find_path(TILEFOLD_DLPACK_HEADERS dlpack/dlpack.h HINTS ${TILEFOLD_HEADERS})
find_path(TILEFOLD_BOOST_HEADERS boost/pfr/core.hpp HINTS ${TILEFOLD_HEADERS})
# The static library is preferred: it is a few hundred bytes of code, and leaves nothing to install beside ours.
find_library(TILEFOLD_BOOST_CONTEXT NAMES libboost_context.a boost_context HINTS ${TILEFOLD_HEADERS})
tilefold_require("${TILEFOLD_BOOST_HEADERS}" "Boost 1.75 or later")
tilefold_require("${TILEFOLD_BOOST_CONTEXT}" Boost.Context)
tilefold_require("${fmt_FOUND}" fmt)
tilefold_require("${TILEFOLD_XXHASH_HEADERS}" xxHash)
tilefold_require("${TILEFOLD_DLPACK_HEADERS}" DLPack)
add_library(tilefold_headers INTERFACE)
target_include_directories(tilefold_headers SYSTEM INTERFACE ${TILEFOLD_XXHASH_HEADERS} ${TILEFOLD_DLPACK_HEADERS}
  ${TILEFOLD_BOOST_HEADERS})

# lld links LLVM's archives several times faster than the default linker.
include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=lld TILEFOLD_HAS_LLD)
if(TILEFOLD_HAS_LLD)
  set(TILEFOLD_LINKER -fuse-ld=lld)
endif()
