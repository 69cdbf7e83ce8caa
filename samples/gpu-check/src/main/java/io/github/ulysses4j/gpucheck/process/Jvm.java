package io.github.ulysses4j.gpucheck.process;

import java.io.File;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** The command line of another JVM like this one, with some system properties. */
public record Jvm(Map<String, String> properties, String classPath) {
  // Up to four seconds. A wait in a Hopper kernel then traps, so that a fault cannot hang the GPU.
  private static final String WAIT_LIMIT = "4000000";

  /** Returns one with this JVM's settings of the kernels, which at first are the defaults. */
  public static Jvm asShipped() {
    var properties = new TreeMap<String, String>();
    for (String name : System.getProperties().stringPropertyNames()) {
      if (name.startsWith("ulysses4j.cuda.")) {
        properties.put(name, System.getProperty(name));
      }
    }
    return new Jvm(properties, System.getProperty("java.class.path"));
  }

  /** Returns one whose kernels trap where they would hang. */
  public static Jvm forTests() {
    return asShipped().with("ulysses4j.cuda.waitLimit", WAIT_LIMIT);
  }

  public Jvm with(String property, String value) {
    var more = new TreeMap<>(properties);
    more.put(property, value);
    return new Jvm(more, classPath);
  }

  /** Returns one that looks in this folder first, for kernels too. */
  public Jvm preferring(Path folder) {
    return new Jvm(properties, folder.toAbsolutePath() + File.pathSeparator + classPath);
  }

  public List<String> command(Class<?> main, String... arguments) {
    var command = new ArrayList<String>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(
        List.of(
            "-XX:+UseSerialGC",
            "-XX:-UsePerfData",
            "-XX:-CreateCoredumpOnCrash",
            "--add-modules=jdk.incubator.vector",
            "--enable-native-access=ALL-UNNAMED"));
    properties.forEach((name, value) -> command.add("-D" + name + "=" + value));
    command.addAll(List.of("-cp", classPath, main.getName()));
    command.addAll(List.of(arguments));
    return command;
  }

  /** Returns the {@code ulysses} command, with these words and then these files or values. */
  public List<String> ulysses(String words, Object... more) {
    List<String> command = command(io.github.ulysses4j.cli.Main.class, words.split(" "));
    for (Object each : more) {
      command.add(each.toString());
    }
    return command;
  }
}
