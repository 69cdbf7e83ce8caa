# shellcheck shell=sh
# Builds the jar that find-jar.sh has named. Sourced by ./ulysses when that jar is missing.
#
# A build works on a private copy of the sources, and publishes each result with an atomic rename.
# Concurrent builds are therefore safe. The lock only keeps the ranks of a job from all repeating
# the same build.
# shellcheck disable=SC2154 # ./ulysses and find-jar.sh set the variables

build_jar() {
  failure=$cache/$program.failed child=''
  { mkdir -p "$cache" && work=$(mktemp -d "$cache/build.XXXXXX"); } ||
    fail "a build is needed, but $cache is not writable"
  trap clean_up EXIT
  trap 'exit 129' HUP
  trap 'exit 130' INT
  trap 'exit 143' TERM
  lock=$cache/$program.lock
  true 2>/dev/null >>"$lock" || lock=$work/lock # another user's lock file may be read-only
  # The shell restores descriptor 9 after this block, which releases the lock. `exec 9>` would not
  # do: mpirun may have passed this rank its control socket on that descriptor.
  {
    wait_for_lock_or_jar
    [ -f "$jar" ] || compile
  } 9>>"$lock"
  clean_up
  trap - EXIT HUP INT TERM
}

fail() {
  printf 'ulysses: %s\n' "$1" >&2
  exit 1
}

clean_up() {
  if [ -n "$child" ] && kill "$child" 2>/dev/null; then
    wait "$child" || true
  fi
  rm -rf "$work"
}

# Runs a long command. A signal interrupts `wait`, but would be put off by a foreground command.
# The command does not inherit the lock, so the lock is free as soon as this launcher is killed.
run_interruptibly() {
  "$@" </dev/null 9>&- &
  child=$! status=0
  wait "$child" || status=$?
  child=''
  return "$status"
}

# --- The lock, which is held on file descriptor 9

# Returns once this launcher has the lock, or another has built the jar. If the other launcher's
# build fails, this one fails too, so that a job prints the compiler's errors only once.
wait_for_lock_or_jar() {
  earlier_failure=$(cat "$failure" 2>/dev/null) || true
  while [ ! -f "$jar" ] && lock_is_busy; do
    sleep 0.2
  done
  last_failure=$(cat "$failure" 2>/dev/null) || true
  if [ ! -f "$jar" ] && [ "$last_failure" != "$earlier_failure" ] && [ "${last_failure#* }" = "$jar" ]; then
    fail "the build failed in process ${last_failure%% *}, which shows why"
  fi
}

# Tries to take the lock. flock fails silently if another process has it, and with a message if
# locking is impossible: macOS has no flock command, and some file systems have no locks. There each
# launcher builds for itself.
lock_is_busy() {
  ! complaint=$(flock -n 9 2>&1) && [ -z "$complaint" ]
}

# --- The build

compile() {
  echo "ulysses: building $module (only after a change; the first build also downloads)" >&2
  with_inputs "$root" tar -cf "$work/sources.tar"
  (cd "$work" && tar -xf sources.tar)
  find_jar "$work" # the sources may have changed since the first checksum
  [ "$native" = none ] || restore_kernels
  if ! { compile_model_kernels && run_interruptibly exec_maven; } >"$work/log" 2>&1; then
    sed "s|/\.ulysses/${work##*/}/|/|g" "$work/log" >&2 # name the real files, not the copies
    echo "$(uname -n):$$ $jar" >"$failure"
    fail 'the build failed'
  fi
  [ "$native" = none ] || save_kernels
  [ -f "$jar" ] || mv -f "$work/$module/target/launcher.jar" "$jar"
  [ "$program" != cli ] || write_class_archive
  prune_cache || true
}

# Maven would compile these only in a phase after `compile`. The model's pom.xml says why.
compile_model_kernels() {
  [ "$program:$native" != cli:kernels ] ||
    run_interruptibly exec sh "$work/native/build" --module samples/transformer kernels
}

# Names the goals one by one: `package` would download test dependencies even with tests skipped.
exec_maven() {
  cd "$work" &&
    exec sh ./mvnw -B -q -pl "$module" -am -Dulysses4j.native="$native" compile jar:jar shade:shade
}

# Records the classes that a short run loads, which saves half a second of every later start. The
# run gets an empty environment, so that it does not join this launcher's MPI job.
write_class_archive() {
  find_class_archive
  # shellcheck disable=SC2016 # the inner shell expands it
  if run_interruptibly exec env -i JAVA_HOME="$JAVA_HOME" PATH="$PATH" \
    sh -c '. "$0" && start_java "$@"' "$root/.mvn/start-java.sh" \
    -XX:ArchiveClassesAtExit="$work/classes.jsa" -cp "$jar" io.github.ulysses4j.cli.Main \
    attend --seq 512 --device cpu --threads 2 >/dev/null 2>&1; then
    mv -f "$work/classes.jsa" "$class_archive" 2>/dev/null || true
  fi
}

# Keeps the ten newest jars, since a running benchmark reopens its jar for each fork, and the ten
# newest sets of kernels. Deletes the source copies that killed builds left over a day ago.
prune_cache() (
  cd "$cache" || exit
  # shellcheck disable=SC2012 # the names are ours
  ls -t "$program"-*.jar | tail -n +11 | while read -r old; do rm -f "$old" "${old%.jar}"-*.jsa; done
  # shellcheck disable=SC2012
  ls -t kernels-*.tar 2>/dev/null | tail -n +11 | xargs rm -f
  find . -maxdepth 1 -name 'build.*' -mtime +0 -exec rm -rf {} +
)

# --- The kernel cache, which keeps a change to Java code from running nvcc again

# Runs the command $2... in the source tree $1, and appends the paths that the kernels are built from.
with_kernel_sources() (
  cd "$1" || exit
  shift
  for path in native/Makefile native/src/main samples/transformer/src/main/cuda; do
    [ ! -e "$path" ] || set -- "$@" "$path"
  done
  "$@"
)

# Sets kernels to the cache file for these kernel sources. If that file exists, it is unpacked with
# the current time, so that make finds the kernels up to date.
restore_kernels() {
  sum=$(with_kernel_sources "$work" checksum)
  kernels=$cache/kernels-$flavor-${sum%% *}.tar
  if [ -f "$kernels" ]; then
    (cd "$work" && tar -xmf "$kernels")
  else
    copy_kernels_from_checkout
  fi
}

# Reuses each kernel that a Maven build has left in the checkout, if it is newer than every source.
copy_kernels_from_checkout() {
  (cd "$root" && find "native/target/native/kernels-$nvcc_version" -name '*.fatbin' 2>/dev/null) |
    while read -r fatbin; do
      [ -z "$(with_kernel_sources "$root" files_newer_than "$fatbin")" ] || continue
      mkdir -p "$work/${fatbin%/*}"
      cp "$root/$fatbin" "$work/$fatbin"
    done
}

# Prints whatever under the paths $2... is newer than the file $1.
files_newer_than() {
  reference=$1
  shift
  find "$@" -newer "$reference"
}

save_kernels() {
  (cd "$work" && tar -cf kernels.tar native/target/native/kernels-*)
  mv -f "$work/kernels.tar" "$kernels"
}
