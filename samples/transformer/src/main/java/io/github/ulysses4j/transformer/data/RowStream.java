package io.github.ulysses4j.transformer.data;

import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.tasks.BuiltInText;
import java.lang.foreign.Arena;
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
 * Packs the documents of some files into rows of one length, without end. A document that does not
 * fit goes on in the next row, as a new one. A labelled sample moves there whole, and tokens
 * without labels fill the gap. Whoever opens a stream closes it.
 */
public final class RowStream implements AutoCloseable {
  private static final long CHECKED_BYTES = 16 << 20;
  private static final int FINGERPRINT_BYTES = 4096;

  private record Start(int file, long offset, long line) {}

  private final Arena mappings;
  private final List<DataFile> files;
  private final PackingOptions format;
  private final OptionalLong shuffleSeed;

  /** Where reading may jump to: every document if shuffled, and otherwise every file. */
  private final List<Start> starts = new ArrayList<>();

  private List<Start> order = List.of();
  private DataPosition place;
  private @Nullable TokenChunk piece;

  private RowStream(Arena mappings, List<DataFile> files, PackingOptions format, OptionalLong seed) {
    this.mappings = mappings;
    this.files = files;
    this.format = format;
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
    arrange(0);
    place = placeOf(0, 0);
  }

  /**
   * Opens the files, or the built-in text if there are none. It borrows the tokenizer.
   *
   * @param shuffleSeed if present, each epoch takes the documents in a new order
   */
  public static RowStream open(
      List<Path> paths, Tokenizer tokenizer, int length, OptionalLong shuffleSeed) {
    return open(paths, new PackingOptions(tokenizer, length, true), shuffleSeed);
  }

  /** As the other {@code open}, with any format. */
  @SuppressWarnings("MustBeClosedChecker") // the result owns the arena
  public static RowStream open(List<Path> paths, PackingOptions format, OptionalLong shuffleSeed) {
    Arena arena = Arena.ofShared();
    try {
      List<DataFile> files =
          paths.isEmpty()
              ? List.of(DataFile.of("the built-in text", BuiltInText.text()))
              : paths.stream()
                  .map(
                      path ->
                          isTask(path)
                              ? GeneratedTaskFile.named(path, format.length())
                              : DataFile.open(path, arena))
                  .toList();
      return new RowStream(arena, files, format, shuffleSeed);
    } catch (RuntimeException e) {
      arena.close();
      throw e;
    }
  }

  /** Returns whether a path names a {@link GeneratedTask}, as {@code task:needle} does. */
  public static boolean isTask(Path path) {
    return path.toString().startsWith(GeneratedTaskFile.PREFIX);
  }

  /** Refuses a bad line among the first 16 MiB now, and not when training has got there. */
  public DataSummary checkStart() {
    long left = CHECKED_BYTES;
    var seen = DataSummary.NOTHING;
    for (DataFile file : files) {
      seen = seen.and(file.check(left, format));
      left -= file.size();
    }
    return seen;
  }

  /** Returns the next row. */
  public PackedRow next() {
    int length = format.length();
    int[] ids = new int[length];
    int[] labels = new int[length];
    Arrays.fill(labels, PackedRow.IGNORED);
    var boundaries = LongStream.builder();
    int documentStart = 0;
    long lastEpochWithTokens = place.epoch();
    for (int filled = 0; filled < length; ) {
      TokenChunk current = piece();
      int left = current.ids().length - place.used();
      if (current.staysWhole() && left > length - filled) {
        break; // the gap joins the last document, whose tokens cannot see it
      }
      int count = Math.min(length - filled, left);
      if (count > 0) {
        boundaries.add(documentStart);
      }
      System.arraycopy(current.ids(), place.used(), ids, filled, count);
      System.arraycopy(current.labels(), place.used(), labels, filled, count);
      filled += count;
      place = place.withUsed(place.used() + count);
      lastEpochWithTokens = count > 0 ? place.epoch() : lastEpochWithTokens;
      if (place.used() == current.ids().length) {
        documentStart = current.endsDocument() ? filled : documentStart;
        advance(current);
      }
      if (place.epoch() > lastEpochWithTokens + 1) {
        throw noTokens();
      }
    }
    return new PackedRow(ids, labels, boundaries.add(length).build().distinct().toArray());
  }

  /** Returns the place of the next row. */
  public DataPosition place() {
    return place;
  }

  /** Goes to a place, and returns false if these are not the files that it was taken from. */
  public boolean seek(DataPosition target, long fingerprint) {
    if (target.turn() >= starts.size()
        || target.file() >= files.size()
        || (!isFoundByTurn(target) && target.offset() > files.get(target.file()).size())
        || fingerprint(target) != fingerprint) {
      return false;
    }
    arrange(target.epoch());
    place =
        isFoundByTurn(target)
            ? placeOf(target.epoch(), target.turn()).withPiece(target.within(), target.used())
            : target;
    piece = null;
    if (place.file() != target.file()) {
      return false;
    }
    // A checkpoint may count the tokens of a long line from the line's start.
    while (place.used() > 0 && place.used() >= piece().ids().length && piece().nextWithin() > 0) {
      place = place.withPiece(piece().nextWithin(), place.used() - piece().ids().length);
      piece = null;
    }
    return place.used() == 0 || place.used() < piece().ids().length;
  }

  /**
   * A shuffled line moves when one that comes earlier in the file, but later in turn, is mended.
   */
  private boolean isFoundByTurn(DataPosition at) {
    return shuffleSeed.isPresent() && files.get(at.file()) instanceof JsonLinesFile;
  }

  /**
   * Returns a checksum of the first bytes of the data, and of the last before a place. Lines that
   * have not been reached can be mended without changing it.
   */
  public long fingerprint(DataPosition at) {
    var sum = new CRC32C();
    sum.update(ByteBuffer.allocate(Integer.BYTES).putInt(starts.size()).flip());
    DataFile first = files.getFirst().requireWhole();
    sum.update(first.range(0, Math.min(FINGERPRINT_BYTES, first.size())));
    if (!isFoundByTurn(at)) {
      DataFile file = files.get(at.file()).requireWhole();
      sum.update(file.range(Math.max(0, at.offset() - FINGERPRINT_BYTES), at.offset()));
    }
    return sum.getValue();
  }

  private TokenChunk piece() {
    if (piece == null) {
      piece = files.get(place.file()).requireWhole().read(place, format);
    }
    return piece;
  }

  private void advance(TokenChunk done) {
    piece = null;
    boolean jumps =
        done.nextOffset() == files.get(place.file()).size()
            || (done.endsDocument() && shuffleSeed.isPresent());
    if (!jumps) {
      place =
          new DataPosition(
              place.epoch(),
              place.turn(),
              place.file(),
              done.nextOffset(),
              done.nextLine(),
              done.nextWithin(),
              0);
    } else if (place.turn() + 1 < order.size()) {
      place = placeOf(place.epoch(), place.turn() + 1);
    } else {
      arrange(place.epoch() + 1);
      place = placeOf(place.epoch() + 1, 0);
    }
  }

  private DataPosition placeOf(long epoch, int turn) {
    Start start = order.get(turn);
    return new DataPosition(epoch, turn, start.file(), start.offset(), start.line(), 0, 0);
  }

  /** Both algorithms are fixed by Java's specification, so a stored place stays right. */
  private void arrange(long epoch) {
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
