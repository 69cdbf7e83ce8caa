package io.github.ulysses4j.transformer.data;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.tasks.BuiltInText;
import io.github.ulysses4j.transformer.tasks.GeneratedTask;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.OptionalLong;
import java.util.Random;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import java.util.zip.CRC32C;
import org.jspecify.annotations.Nullable;

/**
 * Packs the documents of some files into rows of one length, and starts over when they run out. A
 * document that does not fit continues in the next row, as a new document. A labelled sample moves
 * to the next row whole, and unlabelled padding fills the gap. Whoever opens a stream closes it.
 */
public final class RowStream implements AutoCloseable {
  private static final long CHECKED_BYTES = 16 << 20;
  private static final int FINGERPRINT_BYTES = 4096;

  private record Start(int file, long offset, long line) {}

  private final Arena mappings;
  private final List<DataFile> files;
  private final PackingOptions packing;
  private final OptionalLong shuffleSeed;

  /** What an epoch puts in order: the start of each document if shuffled, else of each file. */
  private final List<Start> starts = new ArrayList<>();

  private List<Start> order = List.of();
  private DataPosition position;
  private @Nullable TokenChunk chunk;

  private RowStream(
      Arena mappings, List<DataFile> files, PackingOptions packing, OptionalLong seed) {
    this.mappings = mappings;
    this.files = files;
    this.packing = packing;
    this.shuffleSeed = seed;
    for (int i = 0; i < files.size(); i++) {
      int file = i;
      if (seed.isPresent()) {
        files.get(i).listDocuments((offset, line) -> starts.add(new Start(file, offset, line)));
      } else {
        starts.add(new Start(file, 0, 1));
      }
    }
    if (starts.isEmpty()) {
      throw noTokens();
    }
    orderDocuments(0);
    position = positionOf(0, 0);
  }

  /**
   * Opens the files, or the built-in text if there are none. It borrows the tokenizer.
   *
   * @param shuffleSeed if present, each epoch takes the documents in a new order
   */
  @SuppressWarnings("MustBeClosedChecker") // the result owns the arena
  public static RowStream open(List<Path> paths, PackingOptions packing, OptionalLong shuffleSeed) {
    Arena arena = Arena.ofShared();
    try {
      List<DataFile> files =
          paths.isEmpty()
              ? List.of(builtInText())
              : paths.stream().map(path -> openFile(path, packing, arena)).toList();
      return new RowStream(arena, files, packing, shuffleSeed);
    } catch (RuntimeException e) {
      arena.close();
      throw e;
    }
  }

  private static DataFile builtInText() {
    return DataFile.of(
        "the built-in text", MemorySegment.ofArray(BuiltInText.TEXT.getBytes(UTF_8)));
  }

  private static DataFile openFile(Path path, PackingOptions packing, Arena arena) {
    return isTask(path)
        ? GeneratedTaskFile.named(path, packing.length())
        : DataFile.open(path, arena);
  }

  /** Returns whether a path names a {@link GeneratedTask}, as {@code task:needle} does. */
  public static boolean isTask(Path path) {
    return path.toString().startsWith(GeneratedTaskFile.PREFIX);
  }

  /** Checks the first 16 MiB now, so that a bad line there fails before training starts. */
  public DataSummary checkStart() {
    long left = CHECKED_BYTES;
    var seen = DataSummary.NOTHING;
    for (DataFile file : files) {
      seen = seen.and(file.check(left, packing));
      left -= file.size();
    }
    return seen;
  }

  public PackedRow next() {
    int length = packing.length();
    int[] ids = new int[length];
    int[] labels = new int[length];
    Arrays.fill(labels, PackedRow.IGNORED);
    var boundaries = LongStream.builder();
    int documentStart = 0;
    long lastEpochWithTokens = position.epoch();
    for (int filled = 0; filled < length; ) {
      TokenChunk current = chunk();
      int left = current.ids().length - position.tokensUsed();
      if (current.staysWhole() && left > length - filled) {
        break; // the padding joins the last document, and the causal mask hides it
      }
      int count = Math.min(length - filled, left);
      if (count > 0) {
        boundaries.add(documentStart);
      }
      System.arraycopy(current.ids(), position.tokensUsed(), ids, filled, count);
      System.arraycopy(current.labels(), position.tokensUsed(), labels, filled, count);
      filled += count;
      position = position.withTokensUsed(position.tokensUsed() + count);
      lastEpochWithTokens = count > 0 ? position.epoch() : lastEpochWithTokens;
      if (position.tokensUsed() == current.ids().length) {
        documentStart = current.endsDocument() ? filled : documentStart;
        advance(current);
      }
      if (position.epoch() > lastEpochWithTokens + 1) {
        throw noTokens();
      }
    }
    return PackedRow.of(ids, labels, boundaries.add(length).build().distinct().toArray());
  }

  /** Returns where the next row starts. */
  public DataPosition position() {
    return position;
  }

  /** Moves to a stored position. Returns false if the position came from other data. */
  public boolean seek(DataPosition target, long fingerprint) {
    if (target.orderIndex() >= starts.size()
        || target.file() >= files.size()
        || (!isFoundByOrder(target) && target.offset() > files.get(target.file()).size())
        || fingerprint(target) != fingerprint) {
      return false;
    }
    orderDocuments(target.epoch());
    position =
        isFoundByOrder(target)
            ? positionOf(target.epoch(), target.orderIndex())
                .withChunk(target.textOffset(), target.tokensUsed())
            : target;
    chunk = null;
    if (position.file() != target.file()) {
      return false;
    }
    // An older checkpoint counts a long line's tokens from the start of the line.
    while (position.tokensUsed() > 0
        && position.tokensUsed() >= chunk().ids().length
        && chunk().nextTextOffset() > 0) {
      position =
          position.withChunk(
              chunk().nextTextOffset(), position.tokensUsed() - chunk().ids().length);
      chunk = null;
    }
    return position.tokensUsed() == 0 || position.tokensUsed() < chunk().ids().length;
  }

  /**
   * A shuffled JSON line is found by its index in the order and not by its offset, which changes
   * when the user mends an earlier line of the file.
   */
  private boolean isFoundByOrder(DataPosition at) {
    return shuffleSeed.isPresent() && files.get(at.file()) instanceof JsonLinesFile;
  }

  /**
   * Returns a checksum of the data's first 4 KiB, and of the 4 KiB before a position. The user can
   * mend later lines without changing it.
   */
  public long fingerprint(DataPosition at) {
    var sum = new CRC32C();
    sum.update(ByteBuffer.allocate(Integer.BYTES).putInt(starts.size()).flip());
    DataFile first = files.getFirst().requireNotTruncated();
    sum.update(first.range(0, Math.min(FINGERPRINT_BYTES, first.size())));
    if (!isFoundByOrder(at)) {
      DataFile file = files.get(at.file()).requireNotTruncated();
      sum.update(file.range(Math.max(0, at.offset() - FINGERPRINT_BYTES), at.offset()));
    }
    return sum.getValue();
  }

  private TokenChunk chunk() {
    if (chunk == null) {
      chunk = files.get(position.file()).requireNotTruncated().read(position, packing);
    }
    return chunk;
  }

  private void advance(TokenChunk done) {
    chunk = null;
    boolean jumps =
        done.nextOffset() == files.get(position.file()).size()
            || (done.endsDocument() && shuffleSeed.isPresent());
    if (!jumps) {
      position = position.after(done);
    } else if (position.orderIndex() + 1 < order.size()) {
      position = positionOf(position.epoch(), position.orderIndex() + 1);
    } else {
      orderDocuments(position.epoch() + 1);
      position = positionOf(position.epoch() + 1, 0);
    }
  }

  private DataPosition positionOf(long epoch, int orderIndex) {
    Start start = order.get(orderIndex);
    return new DataPosition(epoch, orderIndex, start.file(), start.offset(), start.line(), 0, 0);
  }

  /** Java specifies Random and shuffle exactly, so a stored position stays valid on any JVM. */
  private void orderDocuments(long epoch) {
    order = new ArrayList<>(starts);
    if (shuffleSeed.isPresent()) {
      long seed = (shuffleSeed.getAsLong() * 1_000_003 + epoch + 1) * 0x9e3779b97f4a7c15L;
      Collections.shuffle(order, new Random(seed >>> 16));
    }
  }

  private Refusal noTokens() {
    return new Refusal(
        "There are no tokens in %s. Name a file that has some.",
        files.stream().map(file -> file.name).collect(Collectors.joining(", ")));
  }

  /** Closing twice is harmless. */
  @Override
  public void close() {
    if (mappings.scope().isAlive()) {
      mappings.close();
    }
  }
}
