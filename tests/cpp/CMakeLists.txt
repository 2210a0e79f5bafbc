find_package(GTest REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tilefold_tests ${sources})
tilefold_build_by_folder(tilefold_tests)
target_link_libraries(tilefold_tests PRIVATE tilefold_internal tilefold_headers GTest::gmock GTest::gtest_main)
target_compile_options(tilefold_tests PRIVATE -O0)

add_library(freestanding_solver OBJECT freestanding/host_tiling.cpp)
target_include_directories(freestanding_solver PRIVATE ${PROJECT_SOURCE_DIR}/src)
set_target_properties(freestanding_solver PROPERTIES CXX_STANDARD 17)
target_compile_options(freestanding_solver PRIVATE -ffreestanding -nostdinc++ -fno-exceptions -fno-rtti -Wall -Wpedantic -Werror)

# The headers that emitted code carries, built here for the sake of warnings and clang-tidy.
set(styles regbase membase)
set(architectures 3510 2201)
foreach(style architecture IN ZIP_LISTS styles architectures)
  add_library(${style}_headers OBJECT device/headers.cpp)
  foreach(folder device device/ascend device/ascend/kit device/ascend/kit/${style} device/ascend/model src
      src/backend/plan src/backend/ascend/plan tests/data/ascend/cann)
    target_include_directories(${style}_headers PRIVATE ${PROJECT_SOURCE_DIR}/${folder})
  endforeach()
  set_target_properties(${style}_headers PROPERTIES CXX_STANDARD 17)
  target_compile_options(${style}_headers PRIVATE -D__NPU_ARCH__=${architecture} -Wall -Wextra -Werror)
endforeach()

add_library(cuda_headers OBJECT device/cuda_launcher.cpp device/cuda_model.cpp)
foreach(folder device device/cuda device/cuda/kit device/cuda/model tests/data/cuda)
  target_include_directories(cuda_headers PRIVATE ${PROJECT_SOURCE_DIR}/${folder})
endforeach()
target_compile_options(cuda_headers PRIVATE -Wall -Wextra -Wno-unknown-pragmas -Werror)

# The Python tests build their own copy, as libcuda.
add_library(fake_cuda OBJECT fake_cuda/fake_cuda.cpp)
target_link_libraries(fake_cuda PRIVATE tilefold_options)

# A program of its own, since it tests what happens after `main` in one that uses the shared library.
if(TILEFOLD_LIBRARY AND TILEFOLD_CPU)
  add_executable(calls_during_exit exit/calls_during_exit.cpp)
  target_link_libraries(calls_during_exit PRIVATE tilefold Threads::Threads)
  add_test(NAME exit COMMAND calls_during_exit)
  # No entry can be stored there, so every kernel is compiled.
  set_tests_properties(exit PROPERTIES ENVIRONMENT TILEFOLD_CACHE_DIR=/dev/null/cache)

  # Another, since it replaces malloc. It is linked as a user's is.
  find_package(Eigen3 3.4 REQUIRED)
  find_package(xtensor REQUIRED)
  add_executable(library_tests library/adapters_test.cpp library/allocation_test.cpp)
  target_link_libraries(library_tests PRIVATE tilefold Eigen3::Eigen xtensor GTest::gmock GTest::gtest_main)
  target_compile_options(library_tests PRIVATE -O0 -Wall -Wextra -Werror)
  add_test(NAME library COMMAND library_tests --gtest_brief=1)
  set_tests_properties(library PROPERTIES ENVIRONMENT TILEFOLD_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
endif()

function(add_suite name filter)
  add_test(NAME ${name} COMMAND tilefold_tests --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "TILEFOLD_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache;${ARGN}")
endfunction()

if(NOT TILEFOLD_CPU)
  add_suite(units "-Cpu*:Prepare.*" TILEFOLD_BACKEND=interp)
  return()
endif()

if(TILEFOLD_SANITIZE STREQUAL "thread")
  # ThreadSanitizer cannot follow the fibers of the GPU's model, which has only one thread.
  add_suite(units "-Cpu*:CudaModel*")
else()
  add_suite(units "-Cpu*")
endif()
add_suite(cpu "Cpu*")
# Older instruction sets have other loop forms, and must give the same bits.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_suite(cpu_sse2 "Cpu*" TILEFOLD_CPU=x86-64)
  file(STRINGS /proc/cpuinfo has_avx2 REGEX " avx2 " LIMIT_COUNT 1)
  if(has_avx2)
    add_suite(cpu_avx2 "Cpu*" TILEFOLD_CPU=x86-64-v3)
  endif()
endif()
