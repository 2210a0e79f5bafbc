#include "backend/cpu/ahead/embedded_runtime.h"

#ifdef TILEFOLD_RUNTIME

asm(".pushsection .rodata\n"
    "tilefold_runtime_begin: .incbin \"" TILEFOLD_RUNTIME
    "\"\n"
    "tilefold_runtime_end: .byte 0\n"
    ".popsection");

extern "C" [[gnu::visibility("hidden")]] const char tilefold_runtime_begin;
extern "C" [[gnu::visibility("hidden")]] const char tilefold_runtime_end;

std::string_view tilefold::cpu::standalone_runtime() { return {&tilefold_runtime_begin, &tilefold_runtime_end}; }

#else

std::string_view tilefold::cpu::standalone_runtime() { return {}; }

#endif
