# What the wheel is built with. The sysroot decides which C library it needs.
channels: [conda-forge]
dependencies:
  - sysroot_linux-64=2.28
  # The runtime that `emit` hands out is linked with the user's own libstdc++, which must be at least this new.
  - gxx_linux-64=12
  # Later builds of LLVM and Boost may need a newer libstdc++ than that.
  - llvmdev=19.1.2
  - libboost-devel=1.82
  - fmt=10
  - dlpack
  - xxhash
  - zlib
  - zstd-static
