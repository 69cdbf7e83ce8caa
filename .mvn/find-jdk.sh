# shellcheck shell=sh
# Finds a JDK that can build and run ulysses4j. Sourced by mvnw, both launchers and the CI scripts.
# This runs before every command, so it reads each JDK's `release` file and starts no JVM.

# Exports JAVA_HOME and sets jdk_feature (such as 25), or says what to install and fails. It takes the
# first JDK that is new enough from JAVA_HOME or PATH, or else the newest in the usual install folders.
find_jdk() {
  jdk_find javac 'a JDK of version 22 or later (a JRE is not enough)'
}

# Like find_jdk, but also accepts a runtime with no compiler.
find_jre() {
  jdk_find java 'Java 22 or later'
}

# Finds a Java installation that has the program $1, or prints that $2 is needed.
jdk_find() {
  jdk_program=$1 jdk_minimum=22 jdk_best='' jdk_best_rank=0
  jdk_consider "${JAVA_HOME-}"
  [ -n "$jdk_best" ] || jdk_search_path
  [ -n "$jdk_best" ] || jdk_search_usual_places
  if [ -z "$jdk_best" ]; then
    cat >&2 <<END
ulysses4j needs $2, and none was found
in JAVA_HOME, on PATH or in the usual places. Install one, for example with one of:
  sudo apt install openjdk-25-jdk-headless
  brew install openjdk
  sdk install java
  conda install -c conda-forge 'openjdk>=$jdk_minimum'
It need not be your default Java. If you have one already, set JAVA_HOME to its folder.
END
    return 1
  fi
  export JAVA_HOME="$jdk_best"
  # shellcheck disable=SC2034 # for the caller
  jdk_feature=$((jdk_best_rank / 1000000))
}

# Sets jdk_best to the folder $1 if it has the program, is new enough, and is newer than jdk_best.
jdk_consider() {
  [ -n "$1" ] && [ -r "$1/release" ] && [ -x "$1/bin/$jdk_program" ] && [ -x "$1/bin/java" ] || return 0
  jdk_version=''
  while IFS='="' read -r jdk_key _ jdk_value _ || [ -n "$jdk_key" ]; do
    if [ "$jdk_key" = JAVA_VERSION ]; then
      jdk_version=${jdk_value%%[!0-9.]*} # 25.0.3, 26-ea or 1.8.0_452
      break
    fi
  done <"$1/release"
  jdk_rank=0
  for _ in feature interim update; do
    jdk_number=${jdk_version%%.*}
    jdk_rank=$((jdk_rank * 1000 + ${jdk_number:-0}))
    jdk_version=${jdk_version#"$jdk_number"}
    jdk_version=${jdk_version#.}
  done
  if [ "$jdk_rank" -ge $((jdk_minimum * 1000000)) ] && [ "$jdk_rank" -gt "$jdk_best_rank" ]; then
    case $1 in
    /*) jdk_best=$1 ;;
    *) jdk_best=$PWD/$1 ;;
    esac
    jdk_best_rank=$jdk_rank
  fi
}

jdk_search_path() {
  jdk_rest=${PATH-}:
  while [ -n "$jdk_rest" ] && [ -z "$jdk_best" ]; do
    jdk_file=${jdk_rest%%:*}/$jdk_program
    jdk_rest=${jdk_rest#*:}
    [ -x "$jdk_file" ] || continue
    while [ -L "$jdk_file" ]; do # macOS before 12.3 has no readlink -f
      jdk_link=$(readlink "$jdk_file")
      case $jdk_link in
      /*) jdk_file=$jdk_link ;;
      *) jdk_file=${jdk_file%/*}/$jdk_link ;;
      esac
    done
    jdk_consider "${jdk_file%/*}/.."
  done
  jdk_best=${jdk_best%/bin/..}
}

jdk_search_usual_places() {
  for jdk_home in \
    /usr/lib/jvm/* /usr/lib64/jvm/* /usr/java/* /usr/local/*jdk* /opt/* /opt/java/* \
    /Library/Java/JavaVirtualMachines/*/Contents/Home \
    ~/Library/Java/JavaVirtualMachines/*/Contents/Home \
    /opt/homebrew/opt/openjdk*/libexec/openjdk.jdk/Contents/Home \
    /usr/local/opt/openjdk*/libexec/openjdk.jdk/Contents/Home \
    /home/linuxbrew/.linuxbrew/opt/openjdk*/libexec \
    "${SDKMAN_DIR:-${HOME-}/.sdkman}"/candidates/java/* \
    ~/.jdks/* ~/.asdf/installs/java/* ~/.local/share/mise/installs/java/*; do
    jdk_consider "$jdk_home"
  done
  for jdk_conda in "${CONDA_PREFIX-}" "${MAMBA_ROOT_PREFIX-}" /opt/* \
    ~/.conda ~/*conda* ~/*forge* ~/micromamba ~/.local/share/mamba; do
    for jdk_home in "$jdk_conda"/lib/jvm "$jdk_conda"/envs/*/lib/jvm; do
      jdk_consider "$jdk_home"
    done
  done
}
