# shellcheck shell=bash
# What ./run installs, under the names that Debian 12 and Ubuntu 24.04 share.

library_packages=(libxtensor-dev libxsimd-dev libeigen3-dev libtbb-dev libspdlog-dev nlohmann-json3-dev
  libpng-dev libjpeg-dev zlib1g-dev libzip-dev libexif-dev libcli11-dev)
build_packages=(g++ cmake ninja-build pkg-config opencl-c-headers "${library_packages[@]}")
[[ $(uname -m) != x86_64 ]] || build_packages+=(libxbyak-dev)
test_packages=(catch2 pocl-opencl-icd ocl-icd-libopencl1 dataset-fashion-mnist mricron-data graphviz curl ca-certificates
  libopenmpi-dev openmpi-bin libdlpack-dev libopencv-core-dev python3-numpy)
lint_packages=(clang-format-19 clang-tidy-19 shellcheck python3-venv)
clang_packages=(clang-19 libclang-rt-19-dev llvm-19)

# The active conda environment, if weft's libraries come from it.
conda_prefix=
[[ ! -d ${CONDA_PREFIX:-}/include/xsimd ]] || conda_prefix=${CONDA_PREFIX:-}

fail() {
  echo "run: $*" >&2
  exit 1
}

# need PACKAGE... installs those that are missing. Where apt is not the source, CMake lists the missing libraries.
need() {
  if [[ $conda_prefix ]] || ! command -v apt-get >/dev/null; then
    echo "Installing nothing. On Debian, this step would need: $*"
    return
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "there is no sudo; as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  echo "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

conda_client() {
  type -P micromamba || type -P mamba || type -P conda || fail "this needs micromamba, mamba or conda on the PATH"
}

# conda_environment FOLDER PACKAGE... creates it unless it exists.
conda_environment() {
  [[ ! -d $1/conda-meta ]] || return 0
  local client
  client=$(conda_client)
  echo "Installing from conda-forge into $1: ${*:2}"
  "$client" create --yes --quiet --prefix "$1" --channel conda-forge "${@:2}"
}
