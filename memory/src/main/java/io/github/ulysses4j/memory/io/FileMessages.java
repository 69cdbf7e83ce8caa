package io.github.ulysses4j.memory.io;

import java.nio.file.AccessDeniedException;
import java.nio.file.FileSystemException;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.Objects;
import java.util.regex.Pattern;

/** Messages about files that stay on one short line, whatever text the file holds. */
public final class FileMessages {
  private static final int LONGEST_QUOTE = 160;
  private static final Pattern UNPRINTABLE = Pattern.compile("[\\p{Cc}\\p{Cs}\\p{Zl}\\p{Zp}]");

  private FileMessages() {}

  public static String cannotRead(Path path, String problem) {
    return printable("Cannot read %s: %s".formatted(path, problem));
  }

  public static String cannotWrite(Path path, String problem) {
    return printable("Cannot write %s: %s".formatted(path, problem));
  }

  public static String quote(String text) {
    return "'" + printable(shorten(text)) + "'";
  }

  public static String shorten(String text) {
    return text.length() <= LONGEST_QUOTE ? text : text.substring(0, LONGEST_QUOTE) + "...";
  }

  /** Returns why an operation failed, without the path, which may be a temporary file's. */
  public static String reasonOf(Exception e) {
    String reason =
        switch (e) {
          case AccessDeniedException _ -> "Permission denied";
          case NoSuchFileException _ -> "No such file or directory";
          case FileSystemException failure -> failure.getReason();
          default -> e.getMessage();
        };
    return Objects.requireNonNullElse(reason, e.getClass().getSimpleName());
  }

  private static String printable(String text) {
    return UNPRINTABLE.matcher(text).replaceAll("?");
  }
}
