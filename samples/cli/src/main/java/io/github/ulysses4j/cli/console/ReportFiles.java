package io.github.ulysses4j.cli.console;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.nio.file.StandardCopyOption.ATOMIC_MOVE;
import static java.nio.file.StandardOpenOption.CREATE_NEW;
import static java.nio.file.StandardOpenOption.WRITE;

import io.github.ulysses4j.transformer.Refusal;
import java.io.IOException;
import java.nio.channels.Channels;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.UUID;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Where a command writes its page, and the file of its figures.
 *
 * @param newFolder their folder, if it has yet to be made
 */
public record ReportFiles(Path page, Path figures, @Nullable Path newFolder) {
  /**
   * Reads {@code -o}: either file, or a folder for both. Refuses what could not be written.
   *
   * @param command names the files in a folder
   * @param type the extension of the figures' file
   */
  public static ReportFiles at(String output, String command, String type, @Nullable Path model) {
    ReportFiles files = named(output, command, type);
    if (files.newFolder() != null) {
      BadInputException.require(
          !Files.exists(files.newFolder()),
          "Cannot write %s: it is not a folder. Name a folder, or a file that ends in .html or .%s.",
          output,
          type);
      OutputPath.check(files.newFolder(), null);
    } else {
      OutputPath.check(files.page(), model);
      OutputPath.check(files.figures(), model);
      OutputPath.checkApart(files.figures(), files.page());
    }
    return files;
  }

  private static ReportFiles named(String output, String command, String type) {
    Path path;
    try {
      path = Path.of(output);
    } catch (InvalidPathException e) {
      throw new BadInputException("-o: ", e);
    }
    if (Files.isDirectory(path)) {
      return inFolder(path, command, type, null);
    }
    String name = String.valueOf(path.getFileName());
    if (output.endsWith("/") || !name.contains(".")) {
      return inFolder(path, command, type, path);
    }
    Matcher file = Pattern.compile("(?is)(.+)\\.(html?|" + type + ")").matcher(name);
    BadInputException.require(
        file.matches(),
        "-o is %s, but the report is HTML and %s."
            + " Name a file that ends in .html or .%s, or a folder that ends in a slash.",
        output,
        type.toUpperCase(Locale.ROOT),
        type);
    return file.group(2).equalsIgnoreCase(type)
        ? new ReportFiles(path.resolveSibling(file.group(1) + ".html"), path, null)
        : new ReportFiles(path, path.resolveSibling(file.group(1) + "." + type), null);
  }

  private static ReportFiles inFolder(
      Path folder, String command, String type, @Nullable Path newFolder) {
    return new ReportFiles(
        folder.resolve(command + ".html"), folder.resolve(command + "." + type), newFolder);
  }

  /** Replaces each file in one step, and neither until both are whole on disk. */
  public void write(String pageText, String figuresText) throws IOException {
    try {
      if (newFolder != null) {
        Files.createDirectories(newFolder);
      }
      try (Draft pageDraft = new Draft(page);
          Draft figuresDraft = new Draft(figures)) {
        pageDraft.write(pageText);
        figuresDraft.write(figuresText);
        for (Draft draft : List.of(figuresDraft, pageDraft)) {
          draft.commit();
        }
      }
    } catch (IOException e) {
      throw new IOException(
          "Cannot write %s and %s: %s. Check that their folder exists, is writable and has room."
              .formatted(page, figures, Refusal.reasonOf(e)),
          e);
    }
  }

  /** A file's next contents, beside it. Closing or a signal removes what was not committed. */
  private static final class Draft implements AutoCloseable {
    private final Path target;
    private final Path temporary;

    Draft(Path file) throws IOException {
      target = OutputPath.followLinks(file);
      temporary = target.resolveSibling(".ulysses-" + UUID.randomUUID() + ".tmp");
      temporary.toFile().deleteOnExit();
    }

    void write(String text) throws IOException {
      try (var file = FileChannel.open(temporary, CREATE_NEW, WRITE)) {
        Channels.newOutputStream(file).write(text.getBytes(UTF_8));
        file.force(true);
      }
      if (Files.exists(target)
          && target.getFileSystem().supportedFileAttributeViews().contains("posix")) {
        var permissions = Files.getPosixFilePermissions(target);
        // Some file systems give every file one mode, and refuse any attempt to set it.
        if (!permissions.equals(Files.getPosixFilePermissions(temporary))) {
          Files.setPosixFilePermissions(temporary, permissions);
        }
      }
    }

    void commit() throws IOException {
      Files.move(temporary, target, ATOMIC_MOVE);
    }

    @Override
    public void close() throws IOException {
      Files.deleteIfExists(temporary);
    }
  }
}
