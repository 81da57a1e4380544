# shellcheck shell=bash
# Sourced by scripts/demo and scripts/test. Each `provide_*` function installs what is missing, from Debian's
# packages, and succeeds if the thing is there afterwards.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin:/usr/sbin

say() { echo "$(basename "$0"): $*" >&2; }
die() { say "$@"; exit 1; }
has() { command -v "$1" >/dev/null; }

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else has sudo && sudo "$@"; fi
}

apt_install() {
    has apt-get || return 1
    say "installing $*"
    if [ -z "${apt_updated:-}" ]; then
        # One unreachable source fails the update, though the others may have what is needed.
        as_root apt-get update -qq >&2 || true
        apt_updated=yes
    fi
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@" >&2
}

# provide 'TEST' PACKAGE...
provide() {
    local test=$1
    shift
    $test || { apt_install "$@" && $test; }
}

has_library() { PATH=$PATH:/sbin ldconfig -p | grep -F "$1" >/dev/null; }
has_libclang() { [ -n "${LIBCLANG_PATH:-}" ] || compgen -G '/usr/lib/llvm-*/lib/libclang.so' >/dev/null; }
has_opencl_driver() { compgen -G '/etc/OpenCL/vendors/*.icd' >/dev/null; }
has_mpi() { has mpirun && has mpicc && echo '#include <mpi.h>' | mpicc -E -x c - >/dev/null 2>&1; }

provide_build_tools() {
    provide 'has cc' build-essential || die "a C compiler is needed: install build-essential"
    has cargo && return
    provide 'has curl' curl ca-certificates || die "Rust is needed: see https://rustup.rs"
    say "installing Rust with rustup"
    curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path >&2 ||
        die "Rust is needed: see https://rustup.rs"
}

provide_fortran() { provide "has ${FC:-gfortran}" gfortran; }

provide_mpi() { provide has_mpi openmpi-bin libopenmpi-dev && provide has_libclang libclang-dev; }

provide_opencl() {
    provide 'has_library libOpenCL.so.1' ocl-icd-libopencl1 && provide has_opencl_driver pocl-opencl-icd
}
