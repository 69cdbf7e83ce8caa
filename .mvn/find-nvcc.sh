# shellcheck shell=sh
# Sourced by the launcher, the native build and CI, so that they agree on the CUDA compiler.

# Sets nvcc and nvcc_version. If there is no usable compiler, sets nvcc_problem and fails.
# shellcheck disable=SC2034 # the callers read them
find_nvcc() {
  if [ -n "${CUDA_HOME-}" ] && [ -x "$CUDA_HOME/bin/nvcc" ]; then
    nvcc=$CUDA_HOME/bin/nvcc
  elif ! nvcc=$(command -v nvcc); then
    nvcc_problem='nvcc is neither on PATH nor in CUDA_HOME/bin'
    return 1
  fi
  nvcc_version=$("$nvcc" --version 2>/dev/null | sed -n 's/.*release .*, V\([0-9.]*\).*/\1/p')
  case $nvcc_version in
  12.[1-9]* | 13.*) ;;
  *)
    nvcc_problem="$nvcc is version ${nvcc_version:-unknown}, but 12.1 to 13.x is needed (CUDA_HOME chooses another)"
    return 1
    ;;
  esac
  if ! command -v make >/dev/null; then
    nvcc_problem='GNU make, which runs nvcc, is not on PATH'
    return 1
  fi
}
