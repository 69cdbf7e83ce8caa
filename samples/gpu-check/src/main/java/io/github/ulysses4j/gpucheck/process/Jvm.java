package io.github.ulysses4j.gpucheck.process;

import java.io.File;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;

/** Builds the command line of a child JVM, which runs on this JVM's Java runtime. */
public record Jvm(Map<String, String> properties, String classPath) {
  /** The property for the number of polls after which a Hopper kernel's barrier wait traps. */
  public static final String WAIT_LIMIT = "ulysses4j.cuda.waitLimit";

  /** Returns a JVM with the default kernel settings, except for those that this JVM was given. */
  public static Jvm asShipped() {
    var properties = new TreeMap<String, String>();
    for (String name : System.getProperties().stringPropertyNames()) {
      if (name.startsWith("ulysses4j.cuda.")) {
        properties.put(name, System.getProperty(name));
      }
    }
    return new Jvm(properties, System.getProperty("java.class.path"));
  }

  /** Returns a JVM whose Hopper kernels trap within about four seconds, instead of hanging. */
  public static Jvm forTests() {
    return asShipped().with(WAIT_LIMIT, "4000000");
  }

  public Jvm with(String property, String value) {
    var more = new TreeMap<>(properties);
    more.put(property, value);
    return new Jvm(more, classPath);
  }

  /** Puts a folder first on the class path, so that its kernels replace the shipped ones. */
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

  /** Returns a {@code ulysses} command line: {@code words} split at spaces, then {@code more}. */
  public List<String> ulysses(String words, Object... more) {
    List<String> command = command(io.github.ulysses4j.cli.Main.class, words.split(" "));
    Stream.of(more).forEach(each -> command.add(each.toString()));
    return command;
  }
}
