package io.github.ulysses4j.cli.console;

import com.sun.management.OperatingSystemMXBean;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.OptionalInt;
import java.util.OptionalLong;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** What the operating system says about the processor and the memory. It only reads files. */
public final class SystemInfo {
  private static final Controller CGROUP_V1 =
      new Controller(
          "sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_");
  private static final Controller CGROUP_V2 =
      new Controller("sys/fs/cgroup", "memory.max", "memory.current", "");
  private static final Pattern CPU_RANGE = Pattern.compile("(\\d{1,9})(?:-(\\d{1,9}))?");
  private static final int STAT_PARENT = 1;
  private static final int STAT_GROUP = 2;

  private final Path root;

  /** Where one version of cgroups keeps its memory figures. */
  private record Controller(String mount, String limit, String usage, String statPrefix) {}

  /** Reads {@code proc} and {@code sys} under this folder. */
  public SystemInfo(Path root) {
    this.root = root;
  }

  public String name() {
    return String.join("", lines(root.resolve("proc/sys/kernel/hostname")));
  }

  /** Returns how many processors this process may run on. */
  public OptionalInt ownProcessors() {
    return allowedTo("self");
  }

  /**
   * Returns how many processors this process would have if its launcher had not bound it. A
   * launcher starts each rank in its own process group, perhaps through a wrapper script, so the
   * launcher is found as the parent of the group's leader.
   */
  public OptionalInt launcherProcessors() {
    OptionalInt launcher = allowedTo(statField(statField("self", STAT_GROUP), STAT_PARENT));
    return IntStream.concat(launcher.stream(), cpusetProcessors()).min();
  }

  private OptionalInt allowedTo(String process) {
    return lines(root.resolve("proc/" + process + "/status")).stream()
        .filter(line -> line.startsWith("Cpus_allowed_list:"))
        .mapToInt(SystemInfo::countList)
        .findFirst();
  }

  /** Returns the size of this process's cpuset, since Slurm's daemon may run outside the job's. */
  private IntStream cpusetProcessors() {
    return lines(root.resolve("proc/self/cpuset")).stream()
        .flatMap(
            group ->
                Stream.of(
                    "sys/fs/cgroup" + group + "/cpuset.cpus.effective",
                    "sys/fs/cgroup/cpuset" + group + "/cpuset.effective_cpus"))
        .flatMap(file -> lines(root.resolve(file)).stream())
        .mapToInt(SystemInfo::countList)
        .filter(count -> count > 0);
  }

  /**
   * Returns a field of /proc/PID/stat, counting from after the command's name, which may hold
   * spaces.
   */
  private String statField(String process, int index) {
    String stat = String.join(" ", lines(root.resolve("proc/" + process + "/stat")));
    String[] fields = stat.substring(stat.lastIndexOf(')') + 1).strip().split(" ", -1);
    return index < fields.length ? fields[index] : "unknown";
  }

  /** Counts a list such as {@code 0-3,8}. */
  private static int countList(String list) {
    return CPU_RANGE
        .matcher(list)
        .results()
        .mapToInt(
            range ->
                range.group(2) == null
                    ? 1
                    : Integer.parseInt(range.group(2)) - Integer.parseInt(range.group(1)) + 1)
        .sum();
  }

  public String processorName() {
    return lines(root.resolve("proc/cpuinfo")).stream()
        .filter(line -> line.startsWith("model name"))
        .map(line -> line.substring(line.indexOf(':') + 1).strip())
        .findFirst()
        .orElseGet(() -> System.getProperty("os.arch", "unknown"));
  }

  /**
   * Returns how many more bytes this process can allocate, within the machine's and its cgroups'
   * limits.
   */
  public long availableBytes() {
    OptionalLong kibibytes = number(root.resolve("proc/meminfo"), "MemAvailable:");
    long available = kibibytes.isPresent() ? kibibytes.getAsLong() * 1024 : installedBytes();
    for (String line : lines(root.resolve("proc/self/cgroup"))) {
      String[] fields = line.split(":", 3); // hierarchy:controllers:path
      if (fields.length == 3 && fields[1].isEmpty()) {
        available = Math.min(available, leftIn(CGROUP_V2, fields[2]));
      } else if (fields.length == 3 && List.of(fields[1].split(",")).contains("memory")) {
        available = Math.min(available, leftIn(CGROUP_V1, fields[2]));
      }
    }
    return available;
  }

  /**
   * Returns a cgroup's free bytes. Its ancestors' limits apply too, and a container may see only
   * the top one.
   */
  private long leftIn(Controller controller, String group) {
    Path mount = root.resolve(controller.mount());
    long left = Long.MAX_VALUE;
    for (Path folder = mount.resolve(group.replaceFirst("^/+", ""));
        folder != null && folder.startsWith(mount);
        folder = folder.getParent()) {
      long limit = number(folder.resolve(controller.limit()), "").orElse(Long.MAX_VALUE);
      long used = number(folder.resolve(controller.usage()), "").orElse(0);
      // The kernel drops cached files before it refuses memory.
      for (String cache : List.of("active_file ", "inactive_file ")) {
        used -= number(folder.resolve("memory.stat"), controller.statPrefix() + cache).orElse(0);
      }
      left = Math.min(left, Math.max(0, limit - Math.max(0, used)));
    }
    return left;
  }

  /**
   * For systems without /proc. Their free memory excludes the file cache, so it would refuse jobs
   * that fit.
   */
  private static long installedBytes() {
    return ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class).getTotalMemorySize();
  }

  /** Returns the number that follows the key at the start of a line. */
  private static OptionalLong number(Path file, String key) {
    Pattern entry = Pattern.compile(Pattern.quote(key) + "\\s*(\\d{1,18})\\b.*");
    return lines(file).stream()
        .map(entry::matcher)
        .filter(Matcher::matches)
        .mapToLong(match -> Long.parseLong(match.group(1)))
        .findFirst();
  }

  private static List<String> lines(Path file) {
    try {
      return Files.readAllLines(file);
    } catch (IOException _) {
      return List.of();
    }
  }
}
