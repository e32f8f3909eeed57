#!/usr/bin/env bash
# Usage: cases.sh CASE BUILD_FOLDER. Configures, installs and uses weft as a user would. CMakeLists.txt sets the environment.
set -euo pipefail
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
source_folder=$here/../..
files_program=$source_folder/tests/checks/consumer/files.cpp
build_folder=$2
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
no_png=-DCMAKE_DISABLE_FIND_PACKAGE_PNG=ON

fail() { cat log; echo "FAILED: $*" >&2; exit 1; }
succeeds() { "$@" >log 2>&1 || fail "$*"; }
is_refused() { ! "$@" >log 2>&1 || fail "expected an error from $*"; }
says() { grep -q -- "$1" log || fail "expected '$1'"; }
install() { succeeds "$CMAKE" --install "$build_folder" --prefix prefix; }
configure_user() { rm -rf build && "$CMAKE" -S "$here/user" -B build -Dweft_DIR="$PWD/prefix/$LIBDIR/cmake/weft" "$@"; }

case $1 in
  missing_packages)
    is_refused "$CMAKE" -S "$source_folder" -B build "$no_png" -DCMAKE_DISABLE_FIND_PACKAGE_{TBB,xsimd,Catch2}=ON
    says 'apt-get install libxsimd-dev libtbb-dev libpng-dev catch2$'
    says 'conda-forge xsimd tbb-devel libpng catch2$'
    [[ $(grep -c 'CMake Error' log) == 1 ]] || fail "expected one error"
    ;;
  source_without_io)
    succeeds "$CMAKE" -S "$source_folder" -B build "$no_png"
    says 'apt-get install libpng-dev$'
    [[ -f build/weft.pc && ! -f build/weft-io.pc ]] || fail "expected weft without weft::io"
    is_refused "$CMAKE" build -DWEFT_REQUIRE_ALL=ON
    ;;
  installed)
    install
    succeeds configure_user -DPROGRAM=tensors.cpp -DLINKS=weft::weft "$no_png"
    succeeds "$CMAKE" --build build
    succeeds build/program
    succeeds configure_user -DPROGRAM="$files_program" -DLINKS=weft::io
    succeeds "$CMAKE" --build build
    succeeds build/program
    if [[ $LIBRARY_TYPE == STATIC_LIBRARY ]]; then
      is_refused configure_user -DPROGRAM="$files_program" -DLINKS=weft::io -DCOMPONENTS=io "$no_png"
      says libpng-dev
    fi
    ;;
  pkg_config)
    install
    export PKG_CONFIG_PATH=$PWD/prefix/$LIBDIR/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
    read -ra flags <<<"$CXXFLAGS $(pkg-config --cflags --libs weft-io)"
    succeeds "$CXX" -std=c++20 "$files_program" "${flags[@]}" -o program
    LD_LIBRARY_PATH=prefix/$LIBDIR${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} succeeds ./program
    ;;
  old_standard)
    is_refused "$CXX" -std=c++17 -fsyntax-only -I"$source_folder"/{core,ops,autodiff}/include "$here/user/tensors.cpp"
    says 'weft needs C++20'
    (($(grep -c 'error: ' log) <= 2)) || fail "expected the compiler to stop there"
    ;;
  *) echo "unknown case $1" >&2 && exit 1 ;;
esac
