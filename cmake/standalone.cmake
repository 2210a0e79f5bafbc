# The runtime that `emit(target="cpu")` hands out: the planner and the CPU's runners, built a second time to be small and
# to need nothing but the C++ library. It is linked into one object that exports only its C functions, and is embedded.

set(carrier src/backend/cpu/ahead/embedded_runtime.cpp)
set_source_files_properties(${carrier} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(NOT TILEFOLD_CPU OR TILEFOLD_SANITIZE OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  return()
endif()

set(entry_points tilefold_run tilefold_find_shapes tilefold_set_threads tilefold_interpreted_runs tilefold_sorts)

# A sort's loops touch every element, and so are built for speed.
file(GLOB sorting CONFIGURE_DEPENDS src/backend/cpu/keys/*.cpp src/backend/cpu/sort/*.cpp)
set(folders algebra fusion graph kernel platform runtime scalar shape solver standalone support
  backend/interp backend/plan backend/cpu/plan backend/cpu/runtime)
list(TRANSFORM folders REPLACE "(.+)" "src/\\1/*.cpp")
file(GLOB parts CONFIGURE_DEPENDS ${folders})
# src/standalone/left_out.cpp takes their place.
list(FILTER parts EXCLUDE REGEX "/(dump|shifted_sums|verify|window_scans).cpp$")
add_library(standalone_sorts OBJECT ${sorting})
add_library(standalone OBJECT ${parts} src/backend/cpu/cpu.cpp src/backend/cpu/program_plan.cpp
  src/engine/error_context.cpp src/engine/fixed_call.cpp src/engine/overwriting.cpp src/engine/plan.cpp)

set(small -fno-asynchronous-unwind-tables -fno-rtti -fPIC -ffp-contract=off -ffunction-sections -fdata-sections)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # It saves a sixth. Told by the linker that this is a partial link, GCC would keep every function as it is.
  # A symbol that is "unique" cannot be made local, and would clash with the program's own.
  list(APPEND small -flto -fno-gnu-unique)
  set(as_a_whole -fwhole-program -fno-use-linker-plugin -flto-partition=none -flinker-output=nolto-rel)
endif()
# Later versions of fmt always format long doubles, and do not compile without 128-bit integers.
if(NOT fmt_VERSION VERSION_GREATER_EQUAL 11)
  set(small_fmt FMT_USE_FLOAT=0 FMT_USE_LONG_DOUBLE=0 FMT_USE_INT128=0)
endif()
foreach(part standalone standalone_sorts)
  target_link_libraries(${part} PRIVATE tilefold_headers)
  target_include_directories(${part} PRIVATE include src $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
  target_compile_definitions(${part} PRIVATE FMT_HEADER_ONLY ${small_fmt}
    FMT_STATIC_THOUSANDS_SEPARATOR=44 TILEFOLD_VERSION="${PROJECT_VERSION}")
  target_compile_options(${part} PRIVATE ${small})
  tilefold_build_by_folder(${part})
  # Tools would see each file twice, and these flags are GCC's.
  set_target_properties(${part} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endforeach()
target_compile_options(standalone PRIVATE -Oz)
# Inline functions are taken from the first object that has them.
set(objects $<TARGET_OBJECTS:standalone> $<TARGET_OBJECTS:standalone_sorts>)

list(TRANSFORM entry_points PREPEND -Wl,-u, OUTPUT_VARIABLE roots)
list(TRANSFORM entry_points PREPEND --keep-global-symbol= OUTPUT_VARIABLE exports)
add_custom_command(OUTPUT libtilefold_runtime.a VERBATIM COMMAND_EXPAND_LISTS
  DEPENDS ${objects}
  COMMAND ${CMAKE_CXX_COMPILER} -r -nostdlib -Oz ${small} ${as_a_whole} ${objects} -o tilefold_whole.o
  COMMAND ${CMAKE_CXX_COMPILER} -r -nostdlib -Wl,--gc-sections,--force-group-allocation,--wrap=__cxa_atexit ${roots}
    tilefold_whole.o -o tilefold_runtime.o
  COMMAND ${CMAKE_OBJCOPY} ${exports} tilefold_runtime.o
  COMMAND ${CMAKE_OBJCOPY} --strip-unneeded tilefold_runtime.o
  COMMAND ${CMAKE_AR} rcsD libtilefold_runtime.a tilefold_runtime.o)

# ccache does not store a file that uses `.incbin`, so it cannot give a stale copy.
set(archive ${PROJECT_BINARY_DIR}/libtilefold_runtime.a)
set_source_files_properties(${carrier} PROPERTIES OBJECT_DEPENDS ${archive} COMPILE_DEFINITIONS TILEFOLD_RUNTIME="${archive}")
add_custom_target(standalone_runtime DEPENDS ${archive})
add_dependencies(standalone_runtime standalone standalone_sorts)
add_dependencies(tilefold_objects standalone_runtime)
