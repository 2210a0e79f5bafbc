# For rattler-build: `rattler-build build --recipe packaging/recipe.yaml --channel conda-forge`.
context:
  version: 0.1.0

package:
  name: tilefold
  version: ${{ version }}

source:
  path: ..

build:
  skip: not linux
  # conda-forge has Boost.Context and fmt only as shared libraries, which the package then depends on.
  script: CMAKE_BUILD_PARALLEL_LEVEL=$CPU_COUNT ${{ PYTHON }} -m pip install . --no-deps --no-build-isolation -Ccmake.define.TILEFOLD_LLVM_CONFIG=$PREFIX/bin/llvm-config
  python:
    entry_points:
      - tilefold = tilefold._cli.main:main

requirements:
  build:
    - ${{ compiler('cxx') }}
    - ${{ stdlib('c') }}
    - cmake >=3.25
    - ninja
  host:
    - python
    - pip
    - scikit-build-core >=0.11
    - nanobind >=2.5
    - numpy >=2
    - llvmdev 19.*
    - libboost-devel
    - dlpack
    - fmt
    - xxhash
    - zlib
    - zstd
  run:
    - python
    - numpy >=2
    - ml_dtypes >=0.5
    - rich >=13
  # LLVM is linked statically, so that it can share a process with numba's.
  ignore_run_exports:
    from_package: [llvmdev, xxhash]

tests:
  - python:
      imports: [tilefold]
  - script:
      - python -c "import tilefold; assert tilefold.sum([1.0, 2.0]) == 3"
      - tilefold explain "softmax(x, axis=1)" x=float32:64x64

about:
  summary: Array formulas at memory speed, accurate on every axis, with the same bits on any thread count
  license: Apache-2.0
  license_file: [LICENSE, licences/]
