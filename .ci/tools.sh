# shellcheck shell=bash
# Installs the checks' tools from conda-forge, into a cache outside the checkout.

cache=${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/ulysses4j-ci

# Creates the conda environment $cache/$1 with the packages $2..., unless it has them already.
provide() {
  local prefix=$cache/$1
  shift
  [[ -f $prefix/.packages && $(<"$prefix/.packages") == "$*" ]] && return
  if ! command -v micromamba >/dev/null; then
    echo "micromamba is needed to install $*. Put it on PATH and run this again." >&2
    exit 1
  fi
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
  echo "$*" >"$prefix/.packages"
}

# Installs both MPIs, and sets mpi_flags to the Maven options that make the tests use them.
provide_mpi() {
  provide mpich mpich=5.0.2
  provide openmpi openmpi=5.0.11
  # shellcheck disable=SC2034 # for the scripts that source this
  mpi_flags=(-Dulysses4j.test.requireMpi=true
    -Dulysses4j.test.mpich="$cache/mpich" -Dulysses4j.test.openmpi="$cache/openmpi")
}

# Installs PyTorch and transformers, for comparisons. Their Python is $cache/torch/bin/python.
provide_torch() {
  provide torch python=3.12 pytorch-cpu=2.13 transformers=5.17 matplotlib-base sentencepiece protobuf
}

# Installs Playwright, whose Python is $cache/playwright/bin/python. It comes with no browser.
provide_playwright() {
  provide playwright python=3.11 playwright-python=1.58.0 playwright=1.58.0
}

# Installs Debian's Chromium, unless a Chromium is installed.
provide_chromium() {
  command -v "${CHROMIUM:-chromium}" >/dev/null && return
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Dpkg::Use-Pty=0 -o DPkg::Lock::Timeout=120)
  ((EUID == 0)) || apt=(sudo -n "${apt[@]}")
  if ! { "${apt[@]}" update && "${apt[@]}" install --yes --no-install-recommends chromium; }; then
    echo "Chromium is needed, and apt could not install it. Put it on PATH, or name it in CHROMIUM." >&2
    return 1
  fi
}

# Prints an mpirun command line for the MPI $1, which is mpich or openmpi. Its options allow running
# as root and more ranks than cores, and keep the ranks' traffic on shared memory and loopback.
local_mpirun() {
  printf 'env UCX_TLS=self,sm FI_TCP_IFACE=lo FI_SOCKETS_IFACE=lo NCCL_SOCKET_IFNAME=lo %q ' \
    "$cache/$1/bin/mpirun"
  case $1 in
  mpich) echo '-localhost 127.0.0.1' ;;
  openmpi) echo '--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,sm' ;;
  esac
}
