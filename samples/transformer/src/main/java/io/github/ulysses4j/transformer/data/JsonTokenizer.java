package io.github.ulysses4j.transformer.data;

import static io.github.ulysses4j.transformer.Refusal.require;
import static java.nio.charset.StandardCharsets.UTF_8;

import ai.djl.huggingface.tokenizers.HuggingFaceTokenizer;
import io.github.ulysses4j.transformer.Refusal;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Hugging Face's tokenizers library, through DJL's binding. */
final class JsonTokenizer implements Tokenizer {
  private static final long MAX_FILE_BYTES = 256 << 20;

  private final Path file;
  private final int vocabulary;
  private final int endId;
  private @Nullable Library library;

  JsonTokenizer(Path file, int vocabulary, int endId) {
    this.file = file;
    this.vocabulary = vocabulary;
    this.endId = endId;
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

    int[] ids =
        Stream.of(
                before.length == 0 ? loaded.opening : new int[0],
                own,
                closes ? loaded.closing : new int[0])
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

  @Override
  public String decode(List<Integer> ids) {
    return library().decode(ids.stream().mapToLong(id -> id).toArray());
  }

  private Library library() {
    if (library == null) {
      require(
          Files.isRegularFile(file) && file.toFile().length() <= MAX_FILE_BYTES,
          "%s is not a regular file of at most 256 MiB. Check the folder.",
          file);
      // Before any DJL class loads. It would report to a cloud metadata address, and download a
      // build for any GPU that it sees.
      System.setProperty("OPT_OUT_TRACKING", "true");
      System.setProperty("ai.djl.offline", "true");
      System.setProperty("RUST_FLAVOR", "cpu");
      try (InputStream in = Files.newInputStream(file)) {
        library = new Library(in, endId);
      } catch (IOException e) {
        throw Refusal.unreadable(file, e);
      } catch (RuntimeException | LinkageError e) {
        throw new Refusal(
            "Cannot load %s: %s. Mend the file, or give input_ids. The tokenizer's library is"
                + " unpacked under DJL_CACHE_DIR, or ~/.djl.ai, which must be writable.",
            file, e.getMessage());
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
    final HuggingFaceTokenizer tokenizer;
    final int[] opening;
    final int[] closing;

    Library(InputStream json, int endId) throws IOException {
      tokenizer =
          HuggingFaceTokenizer.newInstance(json, Map.of("truncation", "false", "padding", "false"));
      int[] bare = encode("a", false);
      int[] framed = encode("a", true);
      int start = Collections.indexOfSubList(boxed(framed), boxed(bare));
      opening = Arrays.copyOf(framed, start);
      int[] added = Arrays.copyOfRange(framed, start + bare.length, framed.length);
      closing = added.length == 0 && endId >= 0 ? new int[] {endId} : added;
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
