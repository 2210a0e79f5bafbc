// The library's static objects, and those of the LLVM inside it, are never destroyed: during `exit`, another thread or
// a static destructor of the program may still be making a call. The compiler registers each destructor by calling
// `__cxa_atexit`, and the linker's `--wrap` sends the library's own calls here instead (see CMakeLists.txt).

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): the linker chooses the name.
extern "C" int __wrap___cxa_atexit(void (* /*destructor*/)(void*), void* /*object*/, void* /*library*/) { return 0; }
