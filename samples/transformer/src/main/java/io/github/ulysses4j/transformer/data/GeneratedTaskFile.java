package io.github.ulysses4j.transformer.data;

import static io.github.ulysses4j.transformer.Refusal.require;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.tasks.GeneratedTask;
import io.github.ulysses4j.transformer.tasks.Haystack;
import io.github.ulysses4j.transformer.tasks.PromptTemplates;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;

/**
 * Samples of a {@link GeneratedTask} as training data, in which only the replies have labels. An
 * offset is a sample's number. Each sample fills a row, so packing never cuts one.
 */
final class GeneratedTaskFile extends DataFile {
  static final String PREFIX = "task:";

  private static final int SAMPLES = 1 << 20;

  private final GeneratedTask task;
  private final int length;
  private final Haystack haystack = Haystack.of(List.of());
  private final PromptTemplates templates = PromptTemplates.builtIn();

  private GeneratedTaskFile(GeneratedTask task, int length) {
    super(PREFIX + task, identity(task + " " + length));
    this.task = task;
    this.length = length;
  }

  static GeneratedTaskFile named(Path name, int length) {
    for (GeneratedTask task : GeneratedTask.values()) {
      if (name.toString().equals(PREFIX + task)) {
        return new GeneratedTaskFile(task, length);
      }
    }
    throw new Refusal(
        "There is no %s. Give task:needle, task:multikey or task:variables, or ./%1$s for a file.",
        name);
  }

  /** Returns the file's virtual contents, a byte per sample, for a checkpoint's fingerprint. */
  private static MemorySegment identity(String settings) {
    return MemorySegment.ofArray(Arrays.copyOf(settings.getBytes(UTF_8), SAMPLES));
  }

  @Override
  TokenChunk read(DataPosition at, PackingOptions packing) {
    var random = new SplittableRandom(at.offset());
    var source = new GeneratedTask.Source(haystack, templates, packing.tokenizer());
    GeneratedTask.Sample sample =
        task.sample(source, length, random.nextDouble(), random.nextLong());
    int asked = sample.prompt().length;
    int[] reply = sample.reply();
    require(
        asked + reply.length <= length,
        "A sample of %s has %d tokens with no haystack, but a row has %d. Raise --seq.",
        name,
        asked + reply.length,
        length);
    int[] ids = Arrays.copyOf(sample.prompt(), length);
    int[] labels = new int[length];
    Arrays.fill(labels, PackedRow.IGNORED);
    System.arraycopy(reply, 0, ids, asked, reply.length);
    System.arraycopy(reply, 0, labels, asked, reply.length);
    return new TokenChunk(ids, labels, true, at.offset() + 1, at.line() + 1);
  }

  @Override
  void listDocuments(DocumentStarts starts) {
    for (int sample = 0; sample < SAMPLES; sample++) {
      starts.accept(sample, sample + 1L);
    }
  }

  @Override
  DataSummary check(long bytes, PackingOptions packing) {
    return DataSummary.TEXT;
  }
}
