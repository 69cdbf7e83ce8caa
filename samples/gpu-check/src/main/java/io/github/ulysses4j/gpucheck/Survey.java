package io.github.ulysses4j.gpucheck;

import com.fasterxml.jackson.databind.JsonNode;
import io.github.ulysses4j.gpucheck.process.Children;
import io.github.ulysses4j.gpucheck.process.Exit;
import io.github.ulysses4j.gpucheck.process.Json;
import io.github.ulysses4j.gpucheck.process.Jvm;
import io.github.ulysses4j.gpucheck.process.Machine;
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
 * @param problem empty if there is a GPU, and the kernels run on it
 * @param kernelDriver the version of NVIDIA's kernel module, or empty
 * @param doctor what {@code ulysses doctor --json} prints
 */
record Survey(String problem, boolean emulator, String kernelDriver, JsonNode doctor) {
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

  static Survey failed(String problem) {
    return new Survey(problem, false, "", Json.MAPPER.createObjectNode());
  }

  /** Returns the variables that show pip's NCCL and cuBLAS to a JVM, after the user's own. */
  static Map<String, String> environment(
      Children children, String python, Map<String, String> inherited)
      throws IOException, InterruptedException {
    var variables = new HashMap<String, String>();
    variables.put("NCCL_SOCKET_IFNAME", "lo"); // every rank is on this host
    variables.put("NCCL_DEBUG", inherited.getOrDefault("NCCL_DEBUG", "WARN"));
    Exit pip =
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

  static Survey take(Children children, Map<String, String> environment, Duration limit)
      throws IOException, InterruptedException {
    Exit exit = children.run("doctor", Jvm.forTests().ulysses("doctor --json"), environment, limit);
    String driver = Files.isReadable(KERNEL_DRIVER) ? Files.readString(KERNEL_DRIVER) : "";
    return Json.lastObjectIn(exit.out())
        .map(doctor -> of(doctor, driver.lines().findFirst().orElse("")))
        .orElseGet(() -> failed("The survey of the machine failed. " + exit.explanation()));
  }

  static Survey of(JsonNode doctor, String kernelDriver) {
    JsonNode gpus = doctor.path("gpus");
    String problem = "";
    if (gpus.isEmpty()) {
      problem = "No GPU was found.";
    } else if (!doctor.path("cudaKernels").asBoolean()) {
      problem = "The kernels do not run on GPU 0.";
    } else if (!doctor.at("/selfCheck/passed").asBoolean()) {
      problem = "The self-check failed: " + doctor.at("/selfCheck/detail").asText();
    }
    boolean emulator = gpus.path(0).path("name").asText().contains("emulator");
    return new Survey(problem, emulator, kernelDriver, doctor);
  }

  /** Tells whether it is certain that there is none. A survey that crashed cannot tell. */
  boolean hasNoGpu() {
    return doctor.has("gpus") && doctor.path("gpus").isEmpty();
  }

  /** Returns what the steps need to know of this machine. */
  Machine machine(Children children, Map<String, String> environment) {
    JsonNode gpu = doctor.path("gpus").path(0);
    boolean hopper = gpu.path("computeCapability").asInt() == 90;
    return new Machine(children, environment, emulator, hopper, gpu.path("totalBytes").asLong());
  }

  List<String> lines() {
    var lines = new ArrayList<String>();
    if (!problem.isEmpty()) {
      lines.add("Problem: " + problem);
    }
    int ordinal = 0;
    for (JsonNode gpu : doctor.path("gpus")) {
      lines.add(
          "GPU %d: %s, sm_%s, %d MiB"
              .formatted(
                  ordinal++,
                  gpu.path("name").asText(),
                  gpu.path("computeCapability").asText(),
                  gpu.path("totalBytes").asLong() >> 20));
    }
    if (!kernelDriver.isEmpty()) {
      lines.add("Kernel driver: " + kernelDriver);
    }
    doctor.path("libraries").forEach(each -> lines.add(join(each, "name", "version", "path")));
    doctor.path("missing").forEach(each -> lines.add("Missing " + join(each, "what", "remedy")));
    if (doctor.has("system")) {
      lines.add("Host: " + values(doctor, "system", "processor"));
      lines.add("Java: " + values(doctor, "jdk", "jdkVendor"));
    }
    return lines;
  }

  private static String join(JsonNode object, String title, String... fields) {
    return object.path(title).asText() + ": " + values(object, fields);
  }

  private static String values(JsonNode object, String... fields) {
    return Stream.of(fields).map(f -> object.path(f).asText()).collect(Collectors.joining(", "));
  }
}
