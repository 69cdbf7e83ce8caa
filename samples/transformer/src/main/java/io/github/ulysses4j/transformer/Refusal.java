package io.github.ulysses4j.transformer;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.AccessDeniedException;
import java.nio.file.FileSystemException;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.Locale;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** A model, a data file or a setting is at fault. The message says how to put it right. */
public final class Refusal extends RuntimeException {
  private static final long serialVersionUID = 1L;

  /** Formats the message as {@link String#format} does. */
  @SuppressWarnings("AnnotateFormatMethod") // the annotation would be a dependency
  public Refusal(String format, @Nullable Object... arguments) {
    super(String.format(Locale.ROOT, format, arguments));
  }

  /** Refuses unless the condition holds. */
  public static void require(boolean condition, String format, @Nullable Object... arguments) {
    if (!condition) {
      throw new Refusal(format, arguments);
    }
  }

  /** Returns the refusal of a file that the user named. */
  public static Refusal unreadable(Path path, IOException cause) {
    return new Refusal("Cannot read %s: %s. Check the path.", path, reasonOf(cause));
  }

  /** Refuses a file that starts with these bytes, if a clone left it in place of the real one. */
  public static void requireNoLfsPointer(Path path, byte[] start) {
    require(
        !new String(start, StandardCharsets.ISO_8859_1).startsWith("version https://git-lfs"),
        "%s is a Git LFS pointer, and not the file itself. Run git lfs pull.",
        path);
  }

  /** Returns what went wrong, without the path that most such messages consist of. */
  public static String reasonOf(IOException cause) {
    return switch (cause) {
      case NoSuchFileException _ -> "there is no such file or folder";
      case AccessDeniedException _ -> "permission denied";
      case FileSystemException e when e.getReason() != null -> e.getReason();
      default -> Objects.requireNonNullElse(cause.getMessage(), cause.toString());
    };
  }
}
