# shellcheck shell=sh
# Starts the JVM as the ulysses command needs it. Sourced by ./ulysses, and by the archive's launcher.

# Replaces this shell with the Java of JAVA_HOME. The options below come first, so that
# ULYSSES_JAVA_OPTS and then the arguments override them.
start_java() {
  given="${ULYSSES_JAVA_OPTS-} ${JDK_JAVA_OPTIONS-} ${JAVA_TOOL_OPTIONS-} ${_JAVA_OPTIONS-}"

  # Tensors are off the heap, so the serial collector is enough. The JVM refuses to start with two
  # collectors, so ours is left out if the user has chosen one.
  case $given in
  *+UseG1GC* | *+UseParallelGC* | *+UseZGC* | *+UseShenandoahGC* | *+UseEpsilonGC*) collector='' ;;
  *) collector=-XX:+UseSerialGC ;;
  esac

  # On Skylake the JVM leaves AVX-512 off unless asked, which halves the kernels' speed.
  vectors=''
  case $given in
  *UseAVX*) ;;
  *) ! grep -qsw avx512vl /proc/cpuinfo || vectors=-XX:UseAVX=3 ;;
  esac

  # In an ASCII locale, Java would read an accent in a file's name as a question mark.
  case $(locale charmap 2>/dev/null) in
  ANSI_X3.4-1968 | '') export LC_ALL=C.UTF-8 ;;
  esac

  set -f
  # shellcheck disable=SC2086 # the options are split on purpose
  exec "$JAVA_HOME/bin/java" \
    -Xlog:all=off:stdout -Xlog:all=warning:stderr -XX:+DisplayVMOutputToStderr \
    $collector $vectors -Xms32m -XX:-UsePerfData \
    --add-modules jdk.incubator.vector --enable-native-access=ALL-UNNAMED \
    ${ULYSSES_JAVA_OPTS-} "$@"
}
