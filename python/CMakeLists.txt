find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(_core NB_STATIC NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS NB_DOMAIN tilefold ${sources})
tilefold_build_by_folder(_core)
target_link_libraries(_core PRIVATE tilefold_internal tilefold_headers Python::NumPy)
target_link_options(_core PRIVATE ${TILEFOLD_KEEP_STATICS})
install(TARGETS _core LIBRARY DESTINATION tilefold COMPONENT python)
