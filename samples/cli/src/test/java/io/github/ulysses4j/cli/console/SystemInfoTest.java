package io.github.ulysses4j.cli.console;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class SystemInfoTest {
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
    assertThat(new SystemInfo(root).availableBytes()).isEqualTo(1 << 20);
  }

  @Test
  void obeysAnAncestorCgroupAndCountsItsFileCacheAsFree() throws IOException {
    write("proc/self/cgroup", "0::/jobs/mine\n");
    write("sys/fs/cgroup/jobs/mine/memory.max", "max\n");
    write("sys/fs/cgroup/jobs/memory.max", "9000\n");
    write("sys/fs/cgroup/jobs/memory.current", "5000\n");
    write("sys/fs/cgroup/jobs/memory.stat", "anon 4700\ninactive_file 200\nactive_file 100\n");
    assertThat(new SystemInfo(root).availableBytes()).isEqualTo(4300);
  }

  @Test
  void findsAVersionOneLimitFromInsideAContainer() throws IOException {
    write("proc/self/cgroup", "4:memory:/docker/hidden\n");
    write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n");
    write("sys/fs/cgroup/memory/memory.usage_in_bytes", "1000\n");
    assertThat(new SystemInfo(root).availableBytes()).isEqualTo(8000);
  }

  @Test
  void readsTheProcessorsName() throws IOException {
    write("proc/cpuinfo", "model\t: 1\nmodel name\t: Test CPU @ 3 GHz\n");
    assertThat(new SystemInfo(root).processorName()).isEqualTo("Test CPU @ 3 GHz");
  }

  @Test
  void findsTheProcessorsOfTheLauncherAboveAWrapperScript() throws IOException {
    write("proc/self/stat", "30 (a b) c) S 20 20 1 0\n");
    write("proc/self/status", "Cpus_allowed:\t3\nCpus_allowed_list:\t0-1\n");
    write("proc/20/stat", "20 (sh) S 10 20 1 0\n");
    write("proc/20/status", "Cpus_allowed_list:\t0-1\n");
    write("proc/10/status", "Cpus_allowed_list:\t0-7,12,16-18\n");
    assertThat(new SystemInfo(root).ownProcessors()).hasValue(2);
    assertThat(new SystemInfo(root).launcherProcessors()).hasValue(12);

    write("proc/self/cpuset", "/job\n");
    write("sys/fs/cgroup/job/cpuset.cpus.effective", "0-5\n");
    assertThat(new SystemInfo(root).launcherProcessors()).hasValue(6);
  }

  private void write(String name, String text) throws IOException {
    Files.createDirectories(root.resolve(name).getParent());
    Files.writeString(root.resolve(name), text);
  }
}
