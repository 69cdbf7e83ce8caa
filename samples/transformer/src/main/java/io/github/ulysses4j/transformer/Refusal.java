package io.github.ulysses4j.transformer;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.AccessDeniedException;
import java.nio.file.FileSystemException;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.Locale;
import java.util.Objects;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The user's input is at fault: an option, a file, a model or the size of a job. The message says
 * how to correct it.
 */
public final class Refusal extends RuntimeException {
  private static final long serialVersionUID = 1L;

  /** Formats the message as {@link String#format} does. */
  @SuppressWarnings("AnnotateFormatMethod") // the annotation would be a dependency
  public Refusal(String format, @Nullable Object... arguments) {
    super(String.format(Locale.ROOT, format, arguments));
  }

  private Refusal(Throwable cause, String prefix) {
    super(prefix + cause.getMessage(), cause);
  }

  /** Reports another exception as the user's fault. The message is the cause's, unformatted. */
  public static Refusal causedBy(Throwable cause) {
    return new Refusal(cause, "");
  }

  /** As {@link #causedBy(Throwable)}, with "{@code subject}: " before the cause's message. */
  public static Refusal causedBy(String subject, Throwable cause) {
    return new Refusal(cause, subject + ": ");
  }

  /**
   * Makes a call with values that the user gave, and turns its {@link IllegalArgumentException}
   * into a refusal that names the subject, such as an option or a tensor.
   */
  public static <T> T blaming(String subject, Supplier<T> call) {
    try {
      return call.get();
    } catch (IllegalArgumentException e) {
      throw causedBy(subject, e);
    }
  }

  /** As {@link #blaming}, for a call whose own message already names the value at fault. */
  public static <T> T blamingInput(Supplier<T> call) {
    try {
      return call.get();
    } catch (IllegalArgumentException e) {
      throw causedBy(e);
    }
  }

  /** Throws a refusal with the formatted message unless the condition holds. */
  public static void require(boolean condition, String format, @Nullable Object... arguments) {
    if (!condition) {
      throw new Refusal(format, arguments);
    }
  }

  /** Returns the refusal for a file that the user named and that cannot be read. */
  public static Refusal unreadable(Path path, IOException cause) {
    return new Refusal("Cannot read %s: %s. Check the path.", path, reasonOf(cause));
  }

  /** Refuses a file whose first bytes show that it is only a Git LFS pointer. */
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
