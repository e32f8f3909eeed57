# shellcheck shell=bash
# The parts of ./run check: what is too slow for CI. docs/building.md describes them.

all_checks=(sanitize threads conda package subproject nehalem arm fuzz footprint)

check_sanitize() {
  need "${clang_packages[@]}"
  configure build-sanitize --preset sanitize
  build build-sanitize
  ctest --preset sanitize --parallel "$jobs"
}

check_threads() {
  need "${clang_packages[@]}"
  configure build-threads --preset threads
  local suites
  mapfile -t suites < <(grep -rlF '[threads]' tests --include='*.cpp' | cut -d/ -f2 | sort -u)
  build build-threads "${suites[@]/#/weft_test_}"
  for suite in "${suites[@]}"; do
    TSAN_OPTIONS="halt_on_error=1 suppressions=$PWD/tests/checks/tsan.supp" \
      "build-threads/tests/$suite/weft_test_$suite" '[threads]'
  done
}

check_conda() {
  local prefix=${WEFT_CONDA:-$PWD/build-tools/conda} client
  client=$(conda_client)
  [[ -d $prefix/conda-meta ]] || "$client" env create --yes --quiet --prefix "$prefix" --file environment.yml
  "$client" run --prefix "$prefix" cmake --preset conda -DWEFT_REQUIRE_ALL=ON -DWEFT_WARNINGS_AS_ERRORS=ON --log-level=WARNING
  "$client" run --prefix "$prefix" cmake --build --preset conda --parallel "$jobs"
  "$client" run --prefix "$prefix" ctest --preset conda --parallel "$jobs"
}

# consume WAY [CMAKE OPTION...] builds and runs the README's training loop in an empty folder outside the checkout.
consume() {
  local project=$scratch/project
  rm -rf "$project"
  cp -r tests/checks/consumer "$project"
  cp "$(grep -l 'Adam\|Sgd' build/tests/docs/README_*.cpp | xargs grep -l 'int main' | tail -n 1)" "$project/train.cpp"
  cmake -S "$project" -B "$project/build" -G Ninja --log-level=WARNING -DWAY="$1" "${@:2}"
  build "$project/build"
  (cd "$project" && build/train && build/files)
}

check_package() {
  need dpkg-dev file
  configure build -DBUILD_TESTING=ON
  build build weft-align weft-compare
  cpack --config build/CPackConfig.cmake -B "$scratch"
  mkdir "$scratch/tar" "$scratch/deb"
  tar -xzf "$scratch"/weft-*.tar.gz -C "$scratch/tar" --strip-components=1
  dpkg-deb --extract "$scratch"/weft*.deb "$scratch/deb"
  apt-get install --simulate -qq "$scratch"/weft*.deb
  for prefix in "$scratch/tar" "$scratch/deb/usr"; do
    consume find_package -DCMAKE_PREFIX_PATH="$prefix"
    "$prefix/bin/weft-align" --help >/dev/null
  done
}

check_subproject() {
  configure build -DBUILD_TESTING=ON
  consume FetchContent -DWEFT_URL="file://$PWD" -DWEFT_TAG="$(git rev-parse HEAD)" -DFETCHCONTENT_BASE_DIR="$scratch"
  consume add_subdirectory -DWEFT_SOURCE="$scratch/weft-src" -DWEFT_BINARY="$scratch/weft-build"
}

check_nehalem() {
  need qemu-user
  configure build
  build build weft-demo
  qemu-x86_64 -cpu Nehalem "$(program build weft-demo)" "$scratch"
}

# unpack_arm_packages FOLDER PACKAGE... makes a sysroot of them and what they depend on, and leaves the system's apt alone.
unpack_arm_packages() {
  mkdir -p "$scratch"/apt/{lists,archives}/partial
  touch "$scratch/apt/status"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State="$scratch/apt"
    -o Dir::State::status="$scratch/apt/status" -o Dir::Cache="$scratch/apt" -o APT::Sandbox::User="$(id -un)")
  "${apt[@]}" update
  "${apt[@]}" install --yes --download-only --no-install-recommends "${@:2}"
  for package in "$scratch"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$scratch/sysroot"; done
  mkdir -p "$(dirname "$1")"
  mv "$scratch/sysroot" "$1"
}

check_arm() {
  need g++-aarch64-linux-gnu qemu-user
  local sysroot=$PWD/build-tools/arm64 suites=(backends ops oracle sampling windows)
  [[ -d $sysroot ]] || unpack_arm_packages "$sysroot" "${library_packages[@]}" catch2
  configure build-arm --toolchain cmake/aarch64.cmake -DCMAKE_SYSROOT="$sysroot" -DWEFT_BUILD_EXAMPLES=OFF \
    -DWEFT_MPI=OFF -DWEFT_OPENCL=OFF -DWEFT_CUDA=OFF
  build build-arm "${suites[@]/#/weft_test_}"
  run_tests build-arm -R '^isa:.* on neon'
}

check_fuzz() {
  need "${clang_packages[@]}"
  tests/fuzz/run
}

# compile_seconds FILE prints the median of nine compiles.
compile_seconds() {
  local TIMEFORMAT=%2R
  for _ in {1..9}; do
    time "${CXX:-g++}" -std=c++20 -O2 -I{core,ops,autodiff}/include -c "$1" -o /dev/null
  done 2>&1 | sort -n | sed -n 5p
}

check_footprint() {
  configure build
  build build weft
  strip --strip-unneeded -o "$scratch/libweft.a" build/libweft.a
  echo "libweft.a, stripped: $(($(stat -c %s "$scratch/libweft.a") / 1000)) kB"
  echo '#include <weft/weft.hpp>' >"$scratch/weft.cpp"
  grep -rh '^#include <[a-z_]*>' --exclude={xtensor,dlpack}.hpp {core,ops,autodiff}/include >"$scratch/standard.cpp"
  echo "compiling only the standard headers that weft includes: $(compile_seconds "$scratch/standard.cpp") s"
  echo "compiling a file that includes <weft/weft.hpp>: $(compile_seconds "$scratch/weft.cpp") s"
  echo "compiling a small program: $(compile_seconds tests/checks/consumer/files.cpp) s"
}

command_check() {
  (($#)) || set -- "${all_checks[@]}"
  local part
  for part; do
    [[ " ${all_checks[*]} " == *" $part "* ]] || fail "expected checks among ${all_checks[*]}; got $part"
  done
  need "${build_packages[@]}" "${test_packages[@]}"
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  for part; do
    echo "== check $part"
    "check_$part"
  done
  echo "Checks passed: $*"
}
