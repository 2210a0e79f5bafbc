find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(_core NB_STATIC FREE_THREADED NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS NB_DOMAIN tilefold ${sources})
tilefold_build_by_folder(_core)
target_link_libraries(_core PRIVATE tilefold_internal tilefold_headers Python::NumPy)
target_link_options(_core PRIVATE ${TILEFOLD_KEEP_STATICS})
install(TARGETS _core LIBRARY DESTINATION tilefold COMPONENT python)

set(stub ${CMAKE_CURRENT_BINARY_DIR}/_core.pyi)
add_custom_command(OUTPUT ${stub}
  COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/write_stub.py $<TARGET_FILE:_core> ${stub}
  DEPENDS _core write_stub.py stub_patterns.txt)
add_custom_target(core_stub ALL DEPENDS ${stub})
install(FILES ${stub} DESTINATION tilefold COMPONENT python)
