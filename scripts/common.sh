# shellcheck shell=bash
# Sourced by the scripts beside it and by .ci/run. Moves to the project's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# How many compilers or linters run at once.
: "${JOBS:=$(nproc)}"

# For CI's builds. GCC compiles about a tenth faster if it collects no garbage below 1 GiB.
# shellcheck disable=SC2034
GCC_WITH_MORE_MEMORY=--param=ggc-min-heapsize=1048576

step() { printf '\n==> %s\n' "$*"; }

# apt_as_root ARGUMENT... runs apt-get.
apt_as_root() {
  local as_root=()
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "There is no sudo here. As root, run: apt-get $*" >&2
      return 1
    fi
    as_root=(sudo)
  fi
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300 "$@"
}

# One broken source, which may be none of ours, fails the whole update.
update_package_lists() {
  apt_as_root update || echo "apt-get update failed; trying the package lists as they are." >&2
}

# install_packages LIST... installs what is missing from scripts/packages/LIST.txt. A package that
# starts a service belongs in scripts/unpack-tools instead.
install_packages() {
  local list package missing=()
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here. If the build fails, see scripts/packages/ for what it needs."
    return
  fi
  for list in "$@"; do
    while read -r package; do
      [[ -z $package || $package == \#* ]] && continue
      [[ $(dpkg-query -Wf '${db:Status-Abbrev}' "$package" 2>/dev/null) == *[ih]i* ]] ||
        missing+=("$package")
    done <"scripts/packages/$list.txt"
  done
  ((${#missing[@]} > 0)) || return 0
  step "Installing ${missing[*]}"
  update_package_lists
  apt_as_root install -y --no-install-recommends "${missing[@]}"
}

# configure FOLDER [CMAKE_OPTION...]. A folder that exists keeps the generator it was made with.
configure() {
  CMAKE_GENERATOR=Ninja cmake -S . -B "$1" --log-level=WARNING "${@:2}"
}

# build FOLDER [TARGET...]
build() {
  local folder=$1
  shift
  step "Building in $folder"
  # With huge pages for malloc, the compilers spend less time on page faults.
  GLIBC_TUNABLES=glibc.malloc.hugetlb=1 cmake --build "$folder" --parallel "$JOBS" --target "${@:-all}"
}

# run_tests FOLDER [CTEST_OPTION...]. Most tests wait more than they compute, and each has files and
# sockets of its own.
run_tests() {
  step "Testing in $1"
  ctest --test-dir "$1" --output-on-failure --no-tests=error --parallel $((2 * JOBS)) "${@:2}"
}
