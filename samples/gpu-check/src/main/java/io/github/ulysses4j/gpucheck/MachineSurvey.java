package io.github.ulysses4j.gpucheck;

import static io.github.ulysses4j.gpucheck.process.ChildJson.get;
import static io.github.ulysses4j.gpucheck.process.ChildJson.number;

import io.github.ulysses4j.gpucheck.process.ChildJson;
import io.github.ulysses4j.gpucheck.process.ChildProcesses;
import io.github.ulysses4j.gpucheck.process.GpuMachine;
import io.github.ulysses4j.gpucheck.process.Jvm;
import io.github.ulysses4j.gpucheck.process.ProcessResult;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * The machine's GPUs, driver and libraries.
 *
 * @param problem why the check cannot pass here; empty if there is a GPU and the kernels run on it
 * @param kernelDriver the version of NVIDIA's kernel module, or empty
 * @param doctor what {@code ulysses doctor --json} prints
 */
record MachineSurvey(
    String problem, boolean emulator, String kernelDriver, Map<String, Object> doctor) {
  private static final Path KERNEL_DRIVER = Path.of("/proc/driver/nvidia/version");
  private static final Duration PYTHON_LIMIT = Duration.ofSeconds(15);
  private static final String LIBRARY_PATH = "LD_LIBRARY_PATH";
  private static final String PRINT_PIP_FOLDERS =
      """
      import glob, os, sys
      for site in filter(os.path.isabs, sys.path):
          for name in ("libnccl.so*", "libcublas.so*"):
              for file in glob.glob(os.path.join(glob.escape(site), "nvidia", "*", "lib", name)):
                  print(os.path.dirname(file))
      """;

  static MachineSurvey failed(String problem) {
    return new MachineSurvey(problem, false, "", Map.of());
  }

  /**
   * Returns the environment variables for child JVMs. The folders of pip's NCCL and cuBLAS are
   * appended to the user's library path.
   */
  static Map<String, String> environment(
      ChildProcesses children, String python, Map<String, String> inherited)
      throws IOException, InterruptedException {
    var variables = new HashMap<String, String>();
    variables.put("NCCL_SOCKET_IFNAME", "lo"); // every rank is on this host
    variables.put("NCCL_DEBUG", inherited.getOrDefault("NCCL_DEBUG", "WARN"));
    ProcessResult pip =
        children.run("pip", List.of(python, "-c", PRINT_PIP_FOLDERS), Map.of(), PYTHON_LIMIT);
    if (pip.succeeded() && !pip.out().isBlank()) {
      variables.put(
          LIBRARY_PATH,
          Stream.concat(Stream.of(inherited.getOrDefault(LIBRARY_PATH, "")), pip.out().lines())
              .filter(folders -> !folders.isEmpty())
              .distinct()
              .collect(Collectors.joining(":")));
    }
    return variables;
  }

  static MachineSurvey take(
      ChildProcesses children, Map<String, String> environment, Duration limit)
      throws IOException, InterruptedException {
    ProcessResult exit =
        children.run("doctor", Jvm.forTests().ulysses("doctor --json"), environment, limit);
    Map<String, Object> doctor = ChildJson.lastObjectIn(exit.out());
    String driver = Files.isReadable(KERNEL_DRIVER) ? Files.readString(KERNEL_DRIVER) : "";
    return doctor.isEmpty()
        ? failed("The survey of the machine failed. " + exit.explanation())
        : of(doctor, driver.lines().findFirst().orElse(""));
  }

  static MachineSurvey of(Map<String, Object> doctor, String kernelDriver) {
    List<?> gpus = list(doctor, "gpus");
    String problem = "";
    if (gpus.isEmpty()) {
      problem = "No GPU was found.";
    } else if (!get(doctor, "cudaKernels").equals(true)) {
      problem = "The kernels do not run on GPU 0.";
    } else if (!get(doctor, "selfCheck", "passed").equals(true)) {
      problem = "The self-check failed: " + get(doctor, "selfCheck", "detail");
    }
    boolean emulator = !gpus.isEmpty() && values(gpus.getFirst(), "name").contains("emulator");
    return new MachineSurvey(problem, emulator, kernelDriver, doctor);
  }

  /** Tells whether there is certainly no GPU. After a survey that crashed, this is false. */
  boolean hasNoGpu() {
    return List.of().equals(doctor.get("gpus"));
  }

  /** Returns what the steps need to know of this machine. */
  GpuMachine machine(ChildProcesses children, Map<String, String> environment) {
    List<?> gpus = list(doctor, "gpus");
    Object gpu = gpus.isEmpty() ? Map.of() : gpus.getFirst();
    boolean hopper = number(gpu, "computeCapability") == 90;
    return new GpuMachine(
        children, environment, emulator, hopper, (long) number(gpu, "totalBytes"));
  }

  List<String> lines() {
    var lines = new ArrayList<String>();
    if (!problem.isEmpty()) {
      lines.add("Problem: " + problem);
    }
    int ordinal = 0;
    for (Object gpu : list(doctor, "gpus")) {
      long mebibytes = (long) number(gpu, "totalBytes") >> 20;
      lines.add(
          "GPU %d: %s, sm_%s, %d MiB"
              .formatted(ordinal++, get(gpu, "name"), get(gpu, "computeCapability"), mebibytes));
    }
    if (!kernelDriver.isEmpty()) {
      lines.add("Kernel driver: " + kernelDriver);
    }
    for (Object library : list(doctor, "libraries")) {
      lines.add(get(library, "name") + ": " + values(library, "version", "path"));
    }
    for (Object missing : list(doctor, "missing")) {
      lines.add("Missing " + get(missing, "what") + ": " + get(missing, "remedy"));
    }
    if (doctor.containsKey("system")) {
      lines.add("Host: " + values(doctor, "system", "processor"));
      lines.add("Java: " + values(doctor, "jdk", "jdkVendor"));
    }
    return lines;
  }

  private static List<?> list(Object object, String field) {
    return get(object, field) instanceof List<?> items ? items : List.of();
  }

  private static String values(Object object, String... fields) {
    return Stream.of(fields).map(f -> get(object, f).toString()).collect(Collectors.joining(", "));
  }
}
