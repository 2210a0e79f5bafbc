# rattler-build reads this beside the recipe. The versions are those of toolchain.yml, for the same reasons.
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
cxx_compiler: [gxx]
cxx_compiler_version: ["12"]
python: ["3.11", "3.12", "3.13", "3.14"]
