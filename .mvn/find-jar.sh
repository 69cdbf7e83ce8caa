# shellcheck shell=sh
# Works out which jar in .ulysses/ belongs to the current sources. Sourced by ./ulysses, which sets
# root, program and module first.
#
# A jar is named after the checksum of its sources and never changes, so neither Maven nor a later
# build disturbs a running program.
# shellcheck disable=SC2034,SC2154 # the variables are shared with ./ulysses and build-jar.sh

# Succeeds if the dynamic linker would find the CUDA driver.
has_cuda_driver() {
  folders=${LD_LIBRARY_PATH-}:
  while [ -n "$folders" ]; do
    [ ! -e "${folders%%:*}/libcuda.so.1" ] || return 0
    folders=${folders#*:}
  done
  grep -qsF libcuda.so.1 /etc/ld.so.cache
}

# Runs the command $2... in the source tree $1, and appends the paths that the build reads.
with_inputs() (
  cd "$1" || exit
  shift
  for path in ulysses mvnw .mvn pom.xml */pom.xml samples/*/pom.xml */src/main samples/*/src/main \
    native/build native/Makefile; do
    case $path in
    "$module"/*) ;;
    samples/transformer/src/*)
      # The benchmarks do not use the model, but native/Makefile compiles the model's kernels.
      [ "$program" = cli ] || [ "$native" = kernels ] || continue
      [ "$program" = cli ] || path=$path/cuda
      ;;
    jmh/src/* | samples/*/src/*) continue ;; # nothing depends on these
    native/src/* | native/Makefile) [ "$native" = kernels ] || continue ;;
    esac
    [ ! -e "$path" ] || set -- "$@" "$path"
  done
  "$@"
)

# Sums the files' names and contents. File times would miss a deleted file, and the clocks of a
# cluster's hosts need not agree.
checksum() {
  find "$@" -type f -exec cksum {} + | LC_ALL=C sort | cksum
}

# Sets jar to the path of the jar for the source tree $1. The file may not exist yet.
find_jar() {
  sum=$(with_inputs "$1" checksum)
  jar=$cache/$program-$flavor-${sum%% *}.jar
}

# Sets class_archive to the path of the class-data (CDS) archive for this jar and this JDK.
find_class_archive() {
  sum=$(cksum "$JAVA_HOME/release" 2>/dev/null) || sum=0
  class_archive=${jar%.jar}-${sum%% *}.jsa
}

cache=$root/.ulysses

# The CUDA kernels are compiled only where there is both nvcc and a driver to run them.
# shellcheck source=.mvn/find-nvcc.sh
. "$root/.mvn/find-nvcc.sh"
if has_cuda_driver && find_nvcc; then
  native=kernels flavor=cuda$nvcc_version
else
  native=none flavor=cpu
fi
