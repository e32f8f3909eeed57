# Everything that building and testing weft needs, from conda-forge:
#   micromamba create -f environment.yml && micromamba activate weft && cmake --preset conda
name: weft
channels:
  - conda-forge
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake >=3.22
  - ninja
  - pkg-config
  - xtensor >=0.27
  - xsimd >=13
  - xbyak
  - eigen >=3.4
  - tbb-devel
  - spdlog
  - libpng
  - libjpeg-turbo
  - zlib
  - libzip
  - libexif
  - nlohmann_json
  - cli11
  - catch2 >=3
  - opencl-headers
  - dlpack
