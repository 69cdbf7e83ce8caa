package io.github.ulysses4j.cli.console;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.memory.AtomicFiles;
import io.github.ulysses4j.transformer.Refusal;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.function.Predicate;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * The two files of a report: an HTML page, and a CSV or JSON data file. An existing file is
 * replaced only if it is empty, is an earlier report of the same command, or is the file that the
 * user named.
 */
public final class ReportFiles {
  private static final int START_BYTES = 1 << 20;

  /**
   * Describes one command's reports.
   *
   * @param command the files' default name, which is also in the page's title
   * @param type the extension of the data file
   * @param isDataFile recognizes an earlier data file from its first MiB
   */
  public record Kind(String command, String type, Predicate<String> isDataFile) {}

  private final Kind kind;
  private final Path page;
  private final Path dataFile;

  /** The file that the user named, which may be replaced whatever it holds. */
  private @Nullable Path named;

  /** The files' folder, if it does not exist yet. */
  private @Nullable Path newFolder;

  private ReportFiles(Kind kind, Path page, Path dataFile) {
    this.kind = kind;
    this.page = page;
    this.dataFile = dataFile;
  }

  /**
   * Reads {@code -o}: either file, or a folder for both. Refuses what could not be written.
   *
   * @param output the option's value, or null for the command's name in the working folder
   */
  public static ReportFiles at(@Nullable String output, Kind kind, @Nullable Path model) {
    ReportFiles files = output == null ? inFolder(Path.of(""), kind) : named(output, kind);
    if (files.newFolder != null) {
      Refusal.require(
          !Files.exists(files.newFolder),
          "Cannot write %s: it is not a folder. Name a folder, or a file that ends in .html or .%s.",
          files.newFolder,
          kind.type());
      OutputPath.check(files.newFolder, null);
      return files;
    }
    files.checkApart(model);
    OutputPath.checkApart(files.dataFile, files.page);
    try {
      if (files.named != null && model != null && isOfModel(files.named, model)) {
        files.named = null;
      }
      files.checkReplaceable();
    } catch (IOException e) {
      throw new Refusal("%s", files.failureOf(e));
    }
    return files;
  }

  private static ReportFiles named(String output, Kind kind) {
    Path path;
    try {
      path = Path.of(output);
    } catch (InvalidPathException e) {
      throw Refusal.causedBy("-o", e);
    }
    if (Files.isDirectory(path)) {
      return inFolder(path, kind);
    }
    String name = String.valueOf(path.getFileName());
    if (output.endsWith("/") || !name.contains(".")) {
      ReportFiles files = inFolder(path, kind);
      files.newFolder = path;
      return files;
    }
    String type = kind.type();
    Matcher file = Pattern.compile("(?is)(.+)\\.(html?|" + type + ")").matcher(name);
    Refusal.require(
        file.matches(),
        "-o is %s, but the report is HTML and %s."
            + " Name a file that ends in .html or .%s, or a folder that ends in a slash.",
        output,
        type.toUpperCase(Locale.ROOT),
        type);
    ReportFiles files =
        file.group(2).equalsIgnoreCase(type)
            ? new ReportFiles(kind, path.resolveSibling(file.group(1) + ".html"), path)
            : new ReportFiles(kind, path, path.resolveSibling(file.group(1) + "." + type));
    files.named = path;
    return files;
  }

  private static ReportFiles inFolder(Path folder, Kind kind) {
    String stem = kind.command() + ".";
    return new ReportFiles(kind, folder.resolve(stem + "html"), folder.resolve(stem + kind.type()));
  }

  /**
   * Returns whether the file is a JSON file in the model's folder, or beside the model's config.
   */
  private static boolean isOfModel(Path file, Path model) throws IOException {
    if (!Files.exists(file) || !Files.exists(model)) {
      return false;
    }
    Path folder = Files.isDirectory(model) ? model : model.toAbsolutePath().resolveSibling("");
    try (DirectoryStream<Path> entries = Files.newDirectoryStream(folder, "*.json")) {
      for (Path entry : entries) {
        if (Files.exists(entry) && Files.isSameFile(entry, file)) {
          return true;
        }
      }
    }
    return false;
  }

  public Path page() {
    return page;
  }

  public Path dataFile() {
    return dataFile;
  }

  /** Refuses if either file cannot be written, or is the given input. */
  public void checkApart(@Nullable Path input) {
    if (newFolder == null) {
      OutputPath.check(page, input);
      OutputPath.check(dataFile, input);
    }
  }

  private void checkReplaceable() throws IOException {
    String title = "<title>ulysses " + kind.command() + "</title>";
    checkReplaceable(page, start -> start.contains(title));
    checkReplaceable(dataFile, kind.isDataFile());
  }

  private void checkReplaceable(Path file, Predicate<String> isEarlierReport) throws IOException {
    if (file.equals(named) || !Files.isRegularFile(file)) {
      return;
    }
    try (InputStream in = Files.newInputStream(file)) {
      String start = new String(in.readNBytes(START_BYTES), UTF_8);
      Refusal.require(
          start.isEmpty() || isEarlierReport.test(start),
          "Cannot write %s: it is there already, and is not a report of %s."
              + " Give -o another name, or remove that file.",
          file,
          kind.command());
    }
  }

  private String failureOf(IOException cause) {
    return "Cannot write %s and %s: %s. Check that their folder exists, is writable and has room."
        .formatted(page, dataFile, Refusal.reasonOf(cause));
  }

  /** Replaces each file atomically, and neither until both are completely on disk. */
  public void write(String pageText, String dataText) throws IOException {
    try {
      if (newFolder != null) {
        Files.createDirectories(newFolder);
      }
      checkReplaceable(); // again, since a run can take hours
    } catch (IOException e) {
      throw new IOException(failureOf(e), e);
    }
    var files = new LinkedHashMap<Path, byte[]>();
    files.put(dataFile, dataText.getBytes(UTF_8));
    files.put(page, pageText.getBytes(UTF_8));
    AtomicFiles.write(files);
  }
}
