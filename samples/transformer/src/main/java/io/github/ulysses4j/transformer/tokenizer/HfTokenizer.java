package io.github.ulysses4j.transformer.tokenizer;

import static io.github.ulysses4j.transformer.Refusal.require;
import static java.nio.charset.StandardCharsets.UTF_8;

import ai.djl.huggingface.tokenizers.HuggingFaceTokenizer;
import io.github.ulysses4j.transformer.Refusal;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Hugging Face's tokenizers library, called through DJL. */
public final class HfTokenizer implements Tokenizer {
  private final TokenizerFiles files;

  private final int vocabulary;
  private final List<Integer> endIds;

  private final boolean isVerbatim;

  private @Nullable Library library;

  /**
   * Loads nothing until the first use.
   *
   * @param endIds the tokens that end a text; a document gets the first
   * @param isVerbatim whether to read {@code tokenizer.json} alone and add its start and end tokens
   *     to every document, as version 1 of the data rules does. Otherwise all files are combined,
   *     and a start or end token that the text already has is not added again
   */
  public HfTokenizer(
      TokenizerFiles files, int vocabulary, List<Integer> endIds, boolean isVerbatim) {
    this.files = files;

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
    // Encode the context too, so that it gets any space that the tokenizer puts before a text.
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
        files.vocabularyFile(),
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
    return library().tokenizer.decode(ids.stream().mapToLong(id -> id).toArray(), true);
  }

  private Library library() {
    if (library == null) {
      byte[] json = isVerbatim ? files.verbatim() : files.combine();
      // Set before any DJL class loads: DJL would otherwise contact a cloud metadata address,
      // and download a native build for any GPU that it sees.
      System.setProperty("OPT_OUT_TRACKING", "true");
      System.setProperty("ai.djl.offline", "true");
      System.setProperty("RUST_FLAVOR", "cpu");
      try {
        library = new Library(json, endIds, isVerbatim);
      } catch (IOException | RuntimeException | LinkageError e) {
        throw new Refusal(
            "Cannot load %s: %s. Mend the file, or give input_ids. The tokenizer's library is"
                + " unpacked under DJL_CACHE_DIR, or ~/.djl.ai, which must be writable.",
            files.vocabularyFile(),
            // Its line numbers refer to the combined JSON, which the user never sees.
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

  /** The only class that refers to DJL, so that DJL loads after the properties are set. */
  private static final class Library {
    /** Encoded to find the start and end tokens. Any vocabulary covers some of this text. */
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

    private static List<Integer> boxed(int[] ids) {
      return Arrays.stream(ids).boxed().toList();
    }
  }
}
