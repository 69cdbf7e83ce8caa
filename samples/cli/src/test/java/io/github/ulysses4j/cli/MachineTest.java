package io.github.ulysses4j.cli;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class MachineTest {
  @TempDir Path root;

  @BeforeEach
  void giveTheMachineOneMebibyte() throws IOException {
    write("proc/meminfo", "MemTotal:   4096 kB\nMemAvailable:   1024 kB\n");
  }

  @Test
  void usesTheMachinesMemoryWhereNoCgroupLimitsIt() throws IOException {
    write("proc/self/cgroup", "4:memory:/\n0::/\n");
    write("sys/fs/cgroup/memory.max", "max\n");
    write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    assertThat(new Machine(root).availableBytes()).isEqualTo(1 << 20);
  }

  @Test
  void obeysAnAncestorCgroupAndCountsItsFileCacheAsFree() throws IOException {
    write("proc/self/cgroup", "0::/jobs/mine\n");
    write("sys/fs/cgroup/jobs/mine/memory.max", "max\n");
    write("sys/fs/cgroup/jobs/memory.max", "9000\n");
    write("sys/fs/cgroup/jobs/memory.current", "5000\n");
    write("sys/fs/cgroup/jobs/memory.stat", "anon 4700\ninactive_file 200\nactive_file 100\n");
    assertThat(new Machine(root).availableBytes()).isEqualTo(4300);
  }

  @Test
  void findsAVersionOneLimitFromInsideAContainer() throws IOException {
    write("proc/self/cgroup", "4:memory:/docker/hidden\n");
    write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n");
    write("sys/fs/cgroup/memory/memory.usage_in_bytes", "1000\n");
    assertThat(new Machine(root).availableBytes()).isEqualTo(8000);
  }

  @Test
  void readsTheProcessorsName() throws IOException {
    write("proc/cpuinfo", "model\t: 1\nmodel name\t: Test CPU @ 3 GHz\n");
    assertThat(new Machine(root).processorName()).isEqualTo("Test CPU @ 3 GHz");
  }

  @Test
  void findsTheProcessorsOfTheLauncherAboveAWrapperScript() throws IOException {
    write("proc/self/stat", "30 (a b) c) S 20 20 1 0\n");
    write("proc/self/status", "Cpus_allowed:\t3\nCpus_allowed_list:\t0-1\n");
    write("proc/20/stat", "20 (sh) S 10 20 1 0\n");
    write("proc/20/status", "Cpus_allowed_list:\t0-1\n");
    write("proc/10/status", "Cpus_allowed_list:\t0-7,12,16-18\n");
    assertThat(new Machine(root).ownProcessors()).hasValue(2);
    assertThat(new Machine(root).launcherProcessors()).hasValue(12);

    write("proc/self/cpuset", "/job\n");
    write("sys/fs/cgroup/job/cpuset.cpus.effective", "0-5\n");
    assertThat(new Machine(root).launcherProcessors()).hasValue(6);
  }

  @ParameterizedTest
  @CsvSource({
    "32, 32, 4, , 8, false", // unbound
    "16, 32, 4, , 8, false", // two to a socket
    "2, 2, 4, , 1, false",
    "1, 2, 2, , 1, false",
    "1, 32, 2, , 1, true", // bound to a core
    "1, 32, 2, 1, 1, false",
    "8, 32, 4, 16, 8, true"
  })
  void processesShareAHostsProcessors(
      int own, int shared, int processes, Integer asked, int byDefault, boolean warns) {
    var cores = new Cores(own, shared, processes);
    assertThat(cores.defaultThreads()).isEqualTo(byDefault);
    assertThat(cores.warning(asked).isPresent()).isEqualTo(warns);
  }

  @Test
  void countsOnlyAHostsOwnRanksAgainstItsMemory() {
    var onA = new MemoryPlan.Need(600, "a", 1000, "", 0, 0);
    var onB = new MemoryPlan.Need(600, "b", 1000, "", 0, 0);
    MemoryPlan.check(List.of(onA, onB), Long.MAX_VALUE, "");
    assertThatThrownBy(() -> MemoryPlan.check(List.of(onA, onB, onB), Long.MAX_VALUE, ""))
        .hasMessageContaining("on 2 ranks of b, but 1000 B is available");
  }

  private void write(String name, String text) throws IOException {
    Files.createDirectories(root.resolve(name).getParent());
    Files.writeString(root.resolve(name), text);
  }
}
