package io.github.ulysses4j.memory;

import static io.github.ulysses4j.memory.io.FileMessages.cannotRead;
import static io.github.ulysses4j.memory.io.FileMessages.quote;
import static java.util.stream.Collectors.joining;

import io.github.ulysses4j.memory.io.FileMessages;
import io.github.ulysses4j.memory.io.SafetensorsHeader;
import io.github.ulysses4j.memory.io.SafetensorsHeader.Entry;
import io.github.ulysses4j.memory.io.SafetensorsParser;
import io.github.ulysses4j.memory.io.SafetensorsWriter;
import io.github.ulysses4j.memory.layout.Geometry;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.AccessDeniedException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.stream.Stream;

/**
 * A safetensors file, mapped read-only. Opening it reads and checks the header; the operating
 * system reads a tensor's bytes when they are first used.
 *
 * {@snippet :
 * try (var file = Safetensors.open(input)) {
 *   Tensor q = file.get("q"); // a view of the file, valid until it is closed
 *   Safetensors.write(output, Map.of("q", q.transpose(1, 2)));
 * }
 * }
 *
 * <p>Whoever opens a file closes it. Any thread may use it. While it is open it may be deleted or
 * replaced, as {@link #write} does, but no program may shorten it in place.
 */
public final class Safetensors implements AutoCloseable {
  private static final int NAMES_LISTED = 12;

  private final Path path;
  private final SafetensorsHeader header;

  /** The mapping of the whole file. Each tensor's storage holds a reference to it. */
  private final Storage mapping;

  private final Map<String, Tensor> views = new HashMap<>();

  private Safetensors(Path path, Arena arena, MemorySegment file) throws IOException {
    this.path = path;
    header = new SafetensorsParser(path, file).parse();
    Runnable unmap = () -> HostAllocator.freeUnlessInUse(arena::close, file.byteSize());
    mapping = new Storage(Device.cpu(), file, unmap);
  }

  /**
   * Maps a file of any size. Its header may take up to 100,000,000 bytes and nest 16 deep, and a
   * tensor may have up to 64 axes. Tensors of a type that {@link DType} lacks are listed by {@link
   * #names}, and refused only by {@link #get}.
   *
   * @throws IOException if the file cannot be mapped or breaks a rule of the format
   */
  @SuppressWarnings("MustBeClosedChecker") // the result owns the arena
  public static Safetensors open(Path path) throws IOException {
    Arena arena = Arena.ofShared();
    try {
      return new Safetensors(path, arena, map(path, arena));
    } catch (IOException | RuntimeException | Error e) {
      arena.close();
      throw e;
    }
  }

  private static MemorySegment map(Path path, Arena arena) throws IOException {
    BasicFileAttributes attributes;
    try {
      // Asked first, because opening a pipe would wait for its writer.
      attributes = Files.readAttributes(path, BasicFileAttributes.class);
      if (attributes.isRegularFile()) {
        try (FileChannel channel = FileChannel.open(path)) {
          return channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size(), arena);
        }
      }
    } catch (NoSuchFileException e) {
      throw new NoSuchFileException(path.toString(), null, "no such file. Check the path.");
    } catch (AccessDeniedException e) {
      throw new AccessDeniedException(
          path.toString(), null, "permission denied. Make the file readable.");
    } catch (IOException | UnsupportedOperationException e) {
      String problem =
          "it cannot be mapped (%s). Check the path, or copy it to a local disk."
              .formatted(FileMessages.reasonOf(e));
      throw new IOException(cannotRead(path, problem), e);
    }
    String problem =
        attributes.isDirectory()
            ? "it is a directory. Name a .safetensors file inside it."
            : "it is a pipe or a device, which cannot be mapped. Save it to a file first.";
    throw new IOException(cannotRead(path, problem));
  }

  /** As {@link #write(Path, Map, Map)}, with no metadata. */
  public static void write(Path path, Map<String, Tensor> tensors) throws IOException {
    write(path, tensors, Map.of());
  }

  /**
   * Writes tensors of any size and strides, wider types first and then by name, so that each is
   * aligned and equal contents give equal files.
   *
   * <p>The file appears whole and on disk, or not at all: after a failure or a JVM shutdown, an
   * existing file is as it was and no temporary file is left. An existing file keeps its
   * permissions and may be open, even as the source of the tensors. A symbolic link is followed. On
   * Linux with native access, and on a file system with {@code O_TMPFILE}, not even SIGKILL leaves
   * a part of a file.
   *
   * @throws IOException if writing fails, or the path names something other than a regular file
   * @throws IllegalArgumentException if the format cannot hold a name, or {@link #open} would
   *     refuse the header's size
   */
  public static void write(Path path, Map<String, Tensor> tensors, Map<String, String> metadata)
      throws IOException {
    SafetensorsWriter.write(path, tensors, metadata);
  }

  /**
   * As {@link #write(Path, Map, Map)}, for tensors that no one process holds whole, such as those
   * sharded over ranks. It asks the source for pieces of at most 4 MiB, on this thread and in the
   * file's order. If the source throws, the exception is thrown from here, and no file is changed.
   *
   * @param tensors the type and shape of each tensor, by name
   */
  public static void write(
      Path path, Map<String, TensorInfo> tensors, Map<String, String> metadata, Source source)
      throws IOException {
    var placeholders = new HashMap<String, Tensor>();
    tensors.forEach(
        (name, info) -> {
          Objects.requireNonNull(info, () -> "Tensor " + quote(name) + " is null.");
          placeholders.put(name, info.placeholder);
        });
    SafetensorsWriter.write(path, placeholders, metadata, Objects.requireNonNull(source, "source"));
  }

  /**
   * The type and shape of a tensor that a {@link Source} will fill. Immutable, so any thread may
   * use it.
   */
  public static final class TensorInfo {
    private final Tensor placeholder;

    private TensorInfo(Tensor placeholder) {
      this.placeholder = placeholder;
    }

    /** Describes a tensor. No size may be negative, and a long must be able to count its bytes. */
    public static TensorInfo of(DType dtype, long... shape) {
      Objects.requireNonNull(dtype, "dtype");
      return new TensorInfo(Tensor.withoutMemory(dtype, Geometry.contiguous(shape).shape));
    }
  }

  /**
   * Gives the elements of a file's tensors, a piece at a time. The caller owns it, and the thread
   * that writes the file calls it.
   */
  @FunctionalInterface
  public interface Source {
    /**
     * Writes every element of one piece.
     *
     * @param start the index in the whole tensor of the piece's first element
     * @param piece a contiguous host tensor with as many axes as the whole tensor. It is valid only
     *     during this call
     */
    void fill(String name, long[] start, Tensor piece);
  }

  /** Returns the tensors' names, in the order of their data in the file. The set is read-only. */
  public Set<String> names() {
    return header.entries().keySet();
  }

  /** Returns the file's metadata, which is empty if it has none. The map is read-only. */
  public Map<String, String> metadata() {
    return header.metadata();
  }

  /**
   * Returns a read-only view of one tensor, which is closed with this file. It may be unaligned.
   *
   * @throws IllegalArgumentException if there is no such tensor, or {@link DType} lacks its type
   */
  public synchronized Tensor get(String name) {
    if (!mapping.isOpen()) {
      throw new IllegalStateException(
          "%s is closed. Keep it open while you use its tensors.".formatted(path));
    }
    return views.computeIfAbsent(name, this::view);
  }

  private Tensor view(String name) {
    Entry entry = header.entries().get(name);
    if (entry == null) {
      throw new IllegalArgumentException(
          "%s has no tensor %s. %s".formatted(path, quote(name), listNames()));
    }
    DType dtype = entry.dtype();
    if (dtype == null) {
      String readable = Stream.of(DType.values()).map(DType::name).collect(joining(", "));
      throw new IllegalArgumentException(
          "Tensor %s of %s has type %s, but only %s can be read. Convert it to one of them."
              .formatted(quote(name), path, quote(entry.type()), readable));
    }
    MemorySegment bytes =
        mapping.region().segment().asSlice(header.dataStart() + entry.start(), entry.bytes());
    mapping.tryRetain(); // succeeds, since the file is open
    return new Tensor(new Storage(Device.cpu(), bytes, mapping::release), dtype, entry.geometry());
  }

  private String listNames() {
    if (names().isEmpty()) {
      return "It holds no tensors.";
    }
    int unlisted = names().size() - NAMES_LISTED;
    return names().stream()
        .limit(NAMES_LISTED)
        .map(FileMessages::quote)
        .collect(joining(", ", "It holds ", unlisted > 0 ? " and " + unlisted + " more." : "."));
  }

  /**
   * Closes every tensor of this file, and unmaps the file once no running operation or {@link
   * Tensor.Lease} holds one of them. Closing twice is harmless.
   */
  @Override
  public synchronized void close() {
    if (mapping.isOpen()) {
      views.values().forEach(view -> view.storage().close());
      views.clear();
      mapping.close();
    }
  }
}
