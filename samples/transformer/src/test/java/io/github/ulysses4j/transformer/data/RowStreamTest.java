package io.github.ulysses4j.transformer.data;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.sun.management.ThreadMXBean;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.tokenizer.ByteTokenizer;
import io.github.ulysses4j.transformer.tokenizer.ChunkedText;
import io.github.ulysses4j.transformer.tokenizer.Tokenizer;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.Arrays;
import java.util.List;
import java.util.OptionalLong;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class RowStreamTest {
  private static final int X = PackedRow.IGNORED;
  private static final Tokenizer BYTES = new ByteTokenizer(256);
  private static final String LINES =
      """
      {"input_ids": [1, 2, 3], "source": "ignored"}
      {"text": "ab"}
      {"input_ids": [4, 5, 6, 7], "labels": [9, -100, 8, 7]}
      """;

  @TempDir Path folder;

  @Test
  void packsDocumentsInOrderAndRepeatsThem() throws IOException {
    try (var rows = open(6, write("a.jsonl", LINES))) {
      PackedRow first = rows.next();
      PackedRow second = rows.next();

      assertThat(first.ids()).containsExactly(1, 2, 3, 'a', 'b', 0);
      assertThat(first.targets()).containsExactly(2, 3, X, 'b', X, X);
      assertThat(first.boundaries()).containsExactly(0, 3, 6);
      assertThat(second.ids()).containsExactly(4, 5, 6, 7, 1, 2);
      assertThat(second.targets()).containsExactly(X, 8, 7, X, 2, X);
      assertThat(second.positions()).containsExactly(0, 1, 2, 3, 0, 1);
      assertThat(rows.next().ids()).startsWith(3, 'a', 'b');
    }
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "'labels': [-100, -100, 3, 4]",
        "'completion_mask': [0, 0, 1, 1]",
        "'assistant_masks': [false, false, true, true]",
        "'labels': [1, -100, 3, 4], 'completion_mask': [1.0, 1.0, 1.0, 1.0], 'loss_mask': null",
        "'assistant_masks': [0, 1, 1, 1], 'completion_mask': [1, 0, 1, 1]"
      })
  void aLabelledSampleIsLearnedWholeInEveryRow(String fields) throws IOException {
    Path file =
        write("a.jsonl", "{\"input_ids\": [1, 2, 3, 4], " + fields.replace('\'', '"') + "}");

    try (var rows = open(11, file)) {
      for (int i = 0; i < 3; i++) {
        PackedRow row = rows.next();
        assertThat(row.ids()).startsWith(1, 2, 3, 4, 1, 2, 3, 4);
        assertThat(row.targets()).containsExactly(X, 3, 4, X, X, 3, 4, X, X, X, X);
        assertThat(row.boundaries()).containsExactly(0, 4, 11);
      }
    }
  }

  @Test
  void aSampleLongerThanARowIsCutOnlyIfItHasNoPrompt() throws IOException {
    String line = "{\"input_ids\": [1, 2, 3, 4, 5], \"labels\": [-100, %d, 3, 4, 5]}";

    assertRefused(write("a.jsonl", line.formatted(X)), "has 5 tokens, but a row has 4");
    try (var rows = open(4, write("b.jsonl", line.formatted(2)))) {
      assertThat(rows.next().targets()).containsExactly(2, 3, 4, X);
    }
  }

  @Test
  void fieldsThatLeaveTheLossAloneAreIgnored() throws IOException {
    String line =
        """
        {"score": NaN, "bounds": [-Infinity, {"upper": Infinity}], "input_ids": [1, 2, 3], \
        "position_ids": [0, 1, 2], "attention_mask": [1, 1, 1], "special_tokens_mask": [1, 0, 0], \
        "token_type_ids": [0, 0, 0], "weight": 1.0, "label": 0, "doc_ids": ["a"], "mask": "none"}
        """;

    assertThat(read(write("a.jsonl", line), 4, 2))
        .isEqualTo(read(write("b.jsonl", "{\"input_ids\": [1, 2, 3]}"), 4, 2));
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aLongLineIsReadInChunksAndResumesFromAnyOfThem(boolean shuffles) throws IOException {
    String text = "été \"😀\" a\\n/\t日本\r\n😀 ".repeat(60_000);
    String escaped =
        "\\u00e9té \\\"\\ud83d\\uDE00\\\" a\\\\n\\/\\t日\\u672c\\r\\n😀 ".repeat(60_000);
    Path file =
        write("a.jsonl", "\n{\"é\": \"\\\"\", \"text\" :  \"" + escaped + "\", \"z\": NaN}\n");
    int[] expected = BYTES.encode("", text + text, "");
    OptionalLong seed = shuffles ? OptionalLong.of(3) : OptionalLong.empty();
    int length = 500_001;

    try (var rows = RowStream.open(List.of(file), new PackingOptions(BYTES, length, true), seed)) {
      for (int start = 0; start < 5 * length; start += length) {
        DataPosition position = rows.position();
        int[] ids = Arrays.copyOfRange(expected, start, start + length);
        // The same position as an older checkpoint stores it, counted from the line's start.
        DataPosition counted =
            position.withChunk(0, (int) position.textOffset() + position.tokensUsed());
        assertThat(position.tokensUsed()).isLessThan(ChunkedText.CHUNK_BYTES);
        assertThat(Arrays.mismatch(rows.next().ids(), ids)).isEqualTo(-1);
        // A resumed row crosses the end of a chunk, and the fourth crosses the end of the line.
        int resumedLength = start == 3 * length ? length : ChunkedText.CHUNK_BYTES + 1;
        int[] resumedIds = Arrays.copyOf(ids, resumedLength);
        try (var resumed =
            RowStream.open(List.of(file), new PackingOptions(BYTES, resumedLength, true), seed)) {
          for (DataPosition each : List.of(position, counted)) {
            assertThat(resumed.seek(each, rows.fingerprint(position))).isTrue();
            assertThat(Arrays.mismatch(resumed.next().ids(), resumedIds)).isEqualTo(-1);
          }
        }
      }
    }
  }

  @Test
  void theFirstRowOfALongLineTakesNoHeapForTheRest() throws IOException {
    Path file = write("a.jsonl", "{\"text\": \"" + "some words\\n".repeat(4 << 20) + "\"}");
    var threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    long before = threads.getCurrentThreadAllocatedBytes();

    try (var rows = open(4, file)) {
      assertThat(rows.checkStart().hasText()).isTrue();
      assertThat(rows.next().ids()).containsExactly('s', 'o', 'm', 'e');
    }

    assertThat(threads.getCurrentThreadAllocatedBytes() - before).isLessThan(Files.size(file) / 2);
  }

  @Test
  void aDocumentAsLongAsARowGivesOnePredictionFewer() throws IOException {
    try (var rows = open(3, write("a.jsonl", "{\"input_ids\": [1, 2, 3]}"))) {
      for (int i = 0; i < 2; i++) {
        PackedRow row = rows.next();
        assertThat(row.targets()).containsExactly(2, 3, X);
        assertThat(row.hasSeveralDocuments()).isFalse();
      }
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"\r\n", "\r", "\n\n", "\r\n \t\r\n"})
  void linesReadTheSameWithABomAndOtherLineEnds(String end) throws IOException {
    Path saved = write("b.data", "\ufeff" + end + LINES.replace("\n", end));

    assertThat(read(saved, 5, 4)).isEqualTo(read(write("a.jsonl", LINES), 5, 4));
  }

  @ParameterizedTest
  @ValueSource(strings = {"\r\n", "\r"})
  void longTextReadsTheSameWithABomAndOtherLineEnds(String end) throws IOException {
    String text = "été\n\n日本\n".repeat(20_000);
    byte[] bytes = text.getBytes(UTF_8);

    try (var rows = open(bytes.length, write("a.txt", "\ufeff" + text.replace("\n", end)))) {
      PackedRow row = rows.next();

      assertThat(row.hasSeveralDocuments()).isFalse();
      assertThat(Arrays.mismatch(row.ids(), BYTES.encode(new byte[0], bytes, true, "")))
          .isEqualTo(-1);
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          {"text": "a"                                     | is not valid JSON
          [1, 2]                                           | makes JSON Lines of an array
          7                                                | is not a JSON object
          {"text": "a"} {"text": "b"}                      | goes on after its JSON object
          {"txt": "a"}                                     | a line needs text or input_ids
          {"text": 3}                                      | text is 3, but it must be a string
          {"text": "a", "labels": [1]}                     | labels go with input_ids
          {"input_ids": [1, 256]}                          | input_ids[1] is 256
          {"input_ids": [-100]}                            | input_ids[0] is -100
          {"input_ids": [1.5]}                             | input_ids[0] is 1.5
          {"input_ids": ["1"]}                             | input_ids[0] is the string '1'
          {"input_ids": [null]}                            | input_ids[0] is null
          {"input_ids": [18446744073709551617]}            | input_ids[0] is 18446744073709551617
          {"input_ids": [1], "labels": [-1]}               | labels[0] is -1
          {"input_ids": [1, 2], "labels": [2]}             | 1 labels and 2 input_ids
          {"input_ids": [1, 2], "attention_mask": [1, 0]}  | Remove the padding
          {"input_ids": [1], "attention_mask": [false]}    | Remove the padding
          {"input_ids": [1], "attention_mask": [0.0]}      | Remove the padding
          {"input_ids": [NaN]}                             | input_ids[0] is NaN
          {"input_ids": [true]}                            | input_ids[0] is true
          {"input_ids": [[1, 2], [3]]}                     | input_ids[0] is [1, 2]
          {"input_ids": 1}                                 | must be an array
          {                                                | puts each object on one line
          {"text": "a", "completion_mask": [1]}            | a mask goes with input_ids
          {"text": "ab", "prompt": "a", "completion": "b"} | prompt and completion
          {"text": "a", "weight": 0.5}                     | weight is 0.5
          {"input_ids": [1, 2], "completion_mask": [1]}    | 1 values of completion_mask and 2
          {"input_ids": [1], "assistant_masks": [0.5]}     | assistant_masks[0] is 0.5
          {"input_ids": [1, 2], "loss_mask": [1, 0]}       | loss_mask[1] is 0
          {"input_ids": [1, 2], "loss_weights": [1, 2.5]}  | loss_weights[1] is 2.5
          {"input_ids": [1, 2], "shift_labels": [2, -100]} | shift_labels[0] is 2
          {"input_ids": [1, 2], "position_ids": [0, 0]}    | position_ids[1] is 0
          {"input_ids": [1, 2, 3], "seq_lengths": [1, 2]}  | seq_lengths[1] is 2
          {"input_ids": [1, 2, 3], "prompt_length": 2}     | prompt_length is 2
          """)
  void namesABadLineByItsNumber(String line, String words) throws IOException {
    try (var rows = open(64, write("a.jsonl", LINES + "\r\n" + line + "\n"))) {
      for (Runnable reading : List.<Runnable>of(rows::checkStart, rows::next)) {
        assertThatThrownBy(reading::run)
            .isInstanceOf(Refusal.class)
            .hasMessageContainingAll("line 5 of", "a.jsonl", words);
      }
    }
  }

  @Test
  void refusesFilesThatHoldNoTextOrNoTokens() throws IOException {
    Path file = folder.resolve("a.txt");

    assertRefused(file, "there is no such file");
    assertRefused(folder, "is a folder or a pipe");
    assertRefused(Files.write(file, "a".getBytes(StandardCharsets.UTF_16)), "is UTF-16");
    assertRefused(Files.write(file, new byte[] {'a', '\n', (byte) 0xe9, 'b'}), "on line 2 of");
    assertRefused(write("b.txt", ""), "There are no tokens");
    assertRefused(
        write("c.jsonl", "\n{\"text\": \"\"}\n{\"input_ids\": []}"), "There are no tokens");
  }

  @Test
  void shufflingTakesEachDocumentOnceAnEpochInANewOrder() throws IOException {
    List<Integer> all = IntStream.range(0, 50).boxed().toList();
    Path file =
        write(
            "a.jsonl",
            all.stream().map("{\"input_ids\": [%d]}\n"::formatted).reduce("", String::concat));

    try (var rows =
        RowStream.open(List.of(file), new PackingOptions(BYTES, 50, true), OptionalLong.of(1))) {
      List<Integer> first = Arrays.stream(rows.next().ids()).boxed().toList();
      List<Integer> second = Arrays.stream(rows.next().ids()).boxed().toList();

      assertThat(first).containsExactlyInAnyOrderElementsOf(all).isNotEqualTo(all);
      assertThat(second).containsExactlyInAnyOrderElementsOf(all).isNotEqualTo(first);
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void resumesFromAnyPosition(boolean shuffles) throws IOException {
    List<Path> files = List.of(write("a.jsonl", LINES), write("b.txt", "some more words\n"));
    OptionalLong seed = shuffles ? OptionalLong.of(3) : OptionalLong.empty();

    try (var unbroken = RowStream.open(files, new PackingOptions(BYTES, 4, true), seed)) {
      for (int row = 0; row < 30; row++) {
        try (var resumed = RowStream.open(files, new PackingOptions(BYTES, 4, true), seed)) {
          DataPosition position = unbroken.position();
          assertThat(resumed.seek(position, unbroken.fingerprint(position) + 1)).isFalse();
          assertThat(resumed.seek(position, unbroken.fingerprint(position))).isTrue();
          assertThat(describe(resumed.next())).isEqualTo(describe(unbroken.next()));
        }
      }
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"7", "                    7"})
  void aShuffledPositionSurvivesAnEditToAnEarlierLine(String mended) throws IOException {
    String lines = " ".repeat(4096) + "\n{\"input_ids\": [%s]}\n" + LINES.repeat(10);
    for (long seed = 0; seed < 8; seed++) {
      List<Path> files = List.of(write("a.jsonl", lines.formatted("   7")));
      DataPosition position;
      long fingerprint;
      String expected;
      try (var before =
          RowStream.open(files, new PackingOptions(BYTES, 5, true), OptionalLong.of(seed))) {
        var _ = before.next();
        position = before.position();
        fingerprint = before.fingerprint(position);
        expected = describe(before.next());
      }

      write("a.jsonl", lines.formatted(mended));

      try (var after =
          RowStream.open(files, new PackingOptions(BYTES, 5, true), OptionalLong.of(seed))) {
        assertThat(after.seek(position, fingerprint)).isTrue();
        assertThat(describe(after.next())).isEqualTo(expected);
      }
    }
  }

  @Test
  void tellsTextFromIds() throws IOException {
    try (var plain = open(4, write("a.txt", "words"));
        var text = open(4, write("b.jsonl", "{\"text\": \"words\"}"));
        var ids = open(4, write("c.jsonl", "{\"input_ids\": [1]}"))) {
      assertThat(Stream.of(plain, text, ids).map(rows -> rows.checkStart().hasText()))
          .containsExactly(true, true, false);
    }
  }

  @Test
  void refusesAFileThatHasShrunkButNotOneThatWasReplaced() throws IOException {
    try (var cut = open(4, write("a.txt", "some words"));
        var replaced = open(4, write("b.txt", "some words"))) {
      write("a.txt", "");
      Files.move(write("c.txt", ""), folder.resolve("b.txt"), StandardCopyOption.REPLACE_EXISTING);

      assertThatThrownBy(cut::next)
          .isInstanceOf(Refusal.class)
          .hasMessageContaining("a.txt has shrunk");
      assertThat(replaced.next().ids()).containsExactly('s', 'o', 'm', 'e');
    }
  }

  private static void assertRefused(Path file, String words) {
    assertThatThrownBy(() -> read(file, 4, 1))
        .isInstanceOf(Refusal.class)
        .hasMessageContaining(words);
  }

  private static List<String> read(Path file, int length, int count) {
    try (var rows = open(length, file)) {
      return Stream.generate(rows::next).limit(count).map(RowStreamTest::describe).toList();
    }
  }

  private static String describe(PackedRow row) {
    return Arrays.deepToString(new Object[] {row.ids(), row.targets(), row.boundaries()});
  }

  private static RowStream open(int length, Path file) {
    return RowStream.open(
        List.of(file), new PackingOptions(BYTES, length, true), OptionalLong.empty());
  }

  private Path write(String name, String text) throws IOException {
    return Files.writeString(folder.resolve(name), text);
  }
}
