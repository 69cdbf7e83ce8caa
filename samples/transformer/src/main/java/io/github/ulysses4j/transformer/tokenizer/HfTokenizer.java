package io.github.ulysses4j.transformer.tokenizer;

import static io.github.ulysses4j.transformer.Refusal.require;
import static java.nio.charset.StandardCharsets.UTF_8;

import ai.djl.huggingface.tokenizers.HuggingFaceTokenizer;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.data.Tokenizer;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Hugging Face's tokenizers library, through DJL's binding. */
final class HfTokenizer implements Tokenizer {
  private final TokenizerFiles files;
  private final Path file;
  private final int vocabulary;
  private final List<Integer> endIds;

  /** As {@link Tokenizer#verbatim} says. */
  private final boolean isVerbatim;

  private @Nullable Library library;

  HfTokenizer(TokenizerFiles files, int vocabulary, List<Integer> endIds, boolean isVerbatim) {
    this.files = files;
    this.file = files.vocabularyFile();
    this.vocabulary = vocabulary;
    this.endIds = endIds;
    this.isVerbatim = isVerbatim;
  }

  @Override
  public int vocabulary() {
    return vocabulary;
  }

  @Override
  public int[] encode(byte[] before, byte[] text, boolean closes, String where) {
    Library loaded = library();
    // What a tokenizer does at the start of a text, such as adding a space, falls on the context.
    String lead = new String(before, UTF_8);
    String body = new String(text, UTF_8);
    int[] context = loaded.encode(lead, false);
    int[] joined = loaded.encode(lead + body, false);
    int shared = Math.min(context.length, joined.length);
    int[] own =
        Arrays.equals(context, Arrays.copyOf(joined, shared))
            ? Arrays.copyOfRange(joined, shared, joined.length)
            : loaded.encode(body, false);

    boolean opens = before.length == 0 && (isVerbatim || !startsWith(own, loaded.opening));
    int[] closing = isVerbatim ? loaded.closing : rest(joined, loaded.closing);
    int[] ids =
        Stream.of(opens ? loaded.opening : new int[0], own, closes ? closing : new int[0])
            .flatMapToInt(Arrays::stream)
            .toArray();
    int largest = Arrays.stream(ids).max().orElse(0);
    require(
        largest < vocabulary,
        "%s turns %s into the id %d, but vocab_size is %d. Use the model's own tokenizer.",
        file,
        where,
        largest,
        vocabulary);
    return ids;
  }

  private static boolean startsWith(int[] ids, int[] start) {
    return Arrays.equals(ids, 0, Math.min(ids.length, start.length), start, 0, start.length);
  }

  /** Returns the closing tokens that a text does not end with already. */
  private static int[] rest(int[] ids, int[] closing) {
    int there = Math.min(ids.length, closing.length);
    while (!Arrays.equals(ids, ids.length - there, ids.length, closing, 0, there)) {
      there--;
    }
    return Arrays.copyOfRange(closing, there, closing.length);
  }

  @Override
  public String decode(List<Integer> ids) {
    return library().decode(ids.stream().mapToLong(id -> id).toArray());
  }

  private Library library() {
    if (library == null) {
      byte[] json = isVerbatim ? files.verbatim() : files.combine();
      // Before any DJL class loads. It would report to a cloud metadata address, and download a
      // build for any GPU that it sees.
      System.setProperty("OPT_OUT_TRACKING", "true");
      System.setProperty("ai.djl.offline", "true");
      System.setProperty("RUST_FLAVOR", "cpu");
      try {
        library = new Library(json, endIds, isVerbatim);
      } catch (IOException | RuntimeException | LinkageError e) {
        throw new Refusal(
            "Cannot load %s: %s. Mend the file, or give input_ids. The tokenizer's library is"
                + " unpacked under DJL_CACHE_DIR, or ~/.djl.ai, which must be writable.",
            file,
            // The library's line numbers are those of the combined files.
            String.valueOf(e.getMessage()).replaceFirst(" at line \\d+ column \\d+", ""));
      }
    }
    return library;
  }

  @Override
  public void close() {
    if (library != null) {
      library.tokenizer.close();
      library = null;
    }
  }

  /** The only class that names DJL. */
  private static final class Library {
    /** Shows where a post-processor puts its tokens. Every vocabulary has some of it. */
    private static final String PROBE = "a 0 A. \u7684";

    final HuggingFaceTokenizer tokenizer;
    final int[] opening;
    final int[] closing;

    Library(byte[] json, List<Integer> endIds, boolean isVerbatim) throws IOException {
      tokenizer =
          HuggingFaceTokenizer.newInstance(
              new ByteArrayInputStream(json), Map.of("truncation", "false", "padding", "false"));
      int[] bare = encode(PROBE, false);
      int[] framed = encode(PROBE, true);
      int start = Collections.indexOfSubList(boxed(framed), boxed(bare));
      opening = Arrays.copyOf(framed, start);
      int[] added = Arrays.copyOfRange(framed, start + bare.length, framed.length);
      boolean ends =
          endIds.isEmpty()
              || Arrays.stream(added).anyMatch(id -> isVerbatim || endIds.contains(id));
      closing =
          ends
              ? added
              : IntStream.concat(Arrays.stream(added), IntStream.of(endIds.getFirst())).toArray();
    }

    int[] encode(String text, boolean special) {
      long[] ids = tokenizer.encode(text, special, false).getIds();
      return Arrays.stream(ids).mapToInt(id -> (int) id).toArray();
    }

    String decode(long[] ids) {
      return tokenizer.decode(ids, true);
    }

    private static List<Integer> boxed(int[] ids) {
      return Arrays.stream(ids).boxed().toList();
    }
  }
}
