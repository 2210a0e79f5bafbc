cmake_minimum_required(VERSION 3.25)
project(tilefold VERSION 0.1.0 LANGUAGES CXX)

option(TILEFOLD_CPU "Build the cpu back end, which needs LLVM 19" ON)
option(TILEFOLD_LIBRARY "Build the shared C++ library" ON)
option(TILEFOLD_PYTHON "Build the Python extension" OFF)
option(TILEFOLD_TESTS "Build the C++ tests, and make warnings errors" OFF)
set(TILEFOLD_SANITIZE "" CACHE STRING "thread, or address, which includes undefined behaviour")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(TILEFOLD_SANITIZE)
  string(REPLACE address address,undefined sanitizers ${TILEFOLD_SANITIZE})
  # -w, because with sanitizers GCC gives false warnings.
  set(CMAKE_CXX_FLAGS_RELEASE "-Og -g1 -w -fsanitize=${sanitizers} -fno-sanitize-recover=all")
endif()

include(cmake/dependencies.cmake)
include(cmake/unity.cmake)

add_library(tilefold_options INTERFACE)
target_include_directories(tilefold_options INTERFACE include src device/ascend/model device/cuda/model)
target_compile_definitions(tilefold_options INTERFACE TILEFOLD_VERSION="${PROJECT_VERSION}")
target_compile_options(tilefold_options INTERFACE
  -Wall -Wextra -Wpedantic -Wno-missing-field-initializers -ffp-contract=off $<$<BOOL:${TILEFOLD_TESTS}>:-Werror>)
# Hiding the symbols of static libraries lets our copy of LLVM share a process with numba's and JAX's.
target_link_options(tilefold_options INTERFACE LINKER:--exclude-libs,ALL LINKER:--gc-sections ${TILEFOLD_LINKER})
target_link_libraries(tilefold_options INTERFACE fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})

# The library carries the headers that emitted code is built with. Its host tiling includes our own planner.
file(GLOB_RECURSE embedded CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} device/*.h device/*.in)
list(APPEND embedded LICENSE licences/boost.txt licences/fmt.txt licences/xxhash.txt)
list(APPEND embedded src/solver/solver.h src/backend/plan/tile_space.h src/backend/ascend/plan/pattern.h src/backend/ascend/plan/device_model.h
  src/backend/ascend/plan/device_plan.h src/backend/ascend/plan/device_binding.h src/backend/ascend/plan/device_product.h
  src/backend/ascend/plan/device_feed.h src/backend/ascend/plan/product_tiling.h)
add_custom_command(OUTPUT embedded.cpp DEPENDS ${embedded} cmake/embed.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DFILES=${embedded}" -DOUTPUT=embedded.cpp
    -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(no_jit|jit|llvm_passes).cpp$|/src/standalone/[^/]*$")
add_library(tilefold_objects OBJECT ${sources} ${PROJECT_BINARY_DIR}/embedded.cpp)
target_link_libraries(tilefold_objects PUBLIC tilefold_options ${TILEFOLD_BOOST_CONTEXT} PRIVATE tilefold_headers)
if(TILEFOLD_CPU)
  set(with_llvm src/backend/cpu/jit/jit.cpp src/backend/cpu/jit/llvm_passes.cpp)
  target_sources(tilefold_objects PRIVATE ${with_llvm})
  set_source_files_properties(${with_llvm} PROPERTIES COMPILE_OPTIONS "${TILEFOLD_LLVM_FLAGS}")
  target_link_libraries(tilefold_objects PUBLIC ${TILEFOLD_LLVM_LIBRARIES})
else()
  target_sources(tilefold_objects PRIVATE src/backend/cpu/jit/no_jit.cpp)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(src/backend/cpu/keys/wide_key_loops.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mpopcnt")
endif()
set_source_files_properties(src/backend/cpu/keys/wide_key_loops.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
tilefold_build_by_folder(tilefold_objects)

include(cmake/standalone.cmake)

# For the extension and the tests, which use more than the public API.
add_library(tilefold_internal STATIC)
target_link_libraries(tilefold_internal PUBLIC tilefold_objects)

# For the shared library and the extension. src/runtime/static_lifetime.cpp says why.
set(TILEFOLD_KEEP_STATICS LINKER:--wrap=__cxa_atexit)

if(TILEFOLD_LIBRARY)
  include(cmake/library.cmake)
endif()
if(TILEFOLD_PYTHON)
  add_subdirectory(python)
endif()
if(TILEFOLD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_executable(solver_benchmark benchmarks/solver.cpp)
  target_link_libraries(solver_benchmark PRIVATE tilefold_internal tilefold_headers)
  if(TILEFOLD_LIBRARY AND TILEFOLD_CPU)
    find_package(Eigen3 3.4 REQUIRED)
    find_package(xtensor REQUIRED)
    add_executable(cpp_peers EXCLUDE_FROM_ALL benchmarks/cpp_peers.cpp)
    target_link_libraries(cpp_peers PRIVATE tilefold Eigen3::Eigen xtensor xtensor::use_xsimd)
    target_compile_options(cpp_peers PRIVATE -O3 -march=native)
  endif()
endif()
