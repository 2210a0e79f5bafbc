# Cross-compiles for AArch64, against the Debian packages that scripts/check-aarch64 unpacks into CMAKE_SYSROOT.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu neoverse-n1 -L ${CMAKE_SYSROOT})
set(TILEFOLD_LLVM_CONFIG ${CMAKE_SYSROOT}/usr/lib/llvm-19/bin/llvm-config)
