package io.github.ulysses4j.gpucheck.timing;

import io.github.ulysses4j.gpucheck.process.Jvm;
import java.io.IOException;
import java.io.Reader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import java.util.regex.Pattern;

/**
 * A variant of our kernels: other settings, other compiled kernels, or both.
 *
 * @param points the variant is timed at the points whose names contain a match
 * @param kernel the kernel family that must have run for a timing to count; empty if any may
 */
public record KernelVariant(String name, Pattern points, String kernel, Jvm jvm) {
  private static final String FILE = "variant.properties";
  private static final String SETTING = "ulysses4j.cuda.";

  /** The library as its users get it. */
  public static KernelVariant shipped() {
    return new KernelVariant("shipped", Pattern.compile(""), "", Jvm.asShipped());
  }

  /** The bundle's variant that keeps to the Ampere kernels, for every point that is timed. */
  public static KernelVariant ampere(Path bundle) throws IOException {
    KernelVariant tuned = read(bundle.resolve("variants/ampere"));
    return new KernelVariant(
        tuned.name, Pattern.compile("(for|back)ward|^train"), tuned.kernel, tuned.jvm);
  }

  /**
   * Reads each subfolder as a variant.
   *
   * @throws IllegalArgumentException if one has an unknown key or an invalid pattern
   */
  public static List<KernelVariant> allIn(Path folder) throws IOException {
    var variants = new ArrayList<KernelVariant>();
    try (var entries = Files.list(folder)) {
      for (Path each : entries.filter(Files::isDirectory).sorted().toList()) {
        variants.add(read(each));
      }
    }
    return variants;
  }

  private static KernelVariant read(Path folder) throws IOException {
    var file = new Properties();
    try (Reader text = Files.newBufferedReader(folder.resolve(FILE))) {
      file.load(text);
    }
    Jvm jvm = Jvm.asShipped().preferring(folder);
    for (String key : file.stringPropertyNames()) {
      if (key.startsWith(SETTING)) {
        jvm = jvm.with(key, file.getProperty(key).strip());
      } else if (!key.equals("points") && !key.equals("kernel")) {
        throw new IllegalArgumentException(
            "%s has the key '%s', but a key must be points or kernel, or start with %s"
                .formatted(folder.resolve(FILE), key, SETTING));
      }
    }
    Pattern points = Pattern.compile(file.getProperty("points", "").strip());
    String name = folder.getFileName().toString();
    return new KernelVariant(name, points, file.getProperty("kernel", "").strip(), jvm);
  }
}
