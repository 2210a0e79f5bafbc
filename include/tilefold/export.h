#pragma once

// `#error` alone would let the compiler go on to thousands of other errors. A missing file stops it.
#if __cplusplus <= 201703L
#include "Tilefold needs C++20: compile with -std=c++20 or later"
#endif

/// Marks what the shared library exports. Everything else, LLVM included, is hidden.
#define TILEFOLD_API __attribute__((visibility("default")))
