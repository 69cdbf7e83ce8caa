package io.github.ulysses4j.transformer.data;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.transformer.Refusal;
import java.io.IOException;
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
  private static final int X = Row.IGNORED;
  private static final Tokenizer BYTES = Tokenizer.ofBytes(256);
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
      Row first = rows.next();
      Row second = rows.next();

      assertThat(first.ids()).containsExactly(1, 2, 3, 'a', 'b', 4);
      assertThat(first.targets()).containsExactly(2, 3, X, 'b', X, X);
      assertThat(first.boundaries()).containsExactly(0, 3, 5, 6);
      assertThat(second.ids()).containsExactly(5, 6, 7, 1, 2, 3);
      assertThat(second.targets()).containsExactly(8, 7, X, 2, 3, X);
      assertThat(second.positions()).containsExactly(0, 1, 2, 0, 1, 2);
    }
  }

  @Test
  void aDocumentAsLongAsARowGivesOnePredictionFewer() throws IOException {
    try (var rows = open(3, write("a.jsonl", "{\"input_ids\": [1, 2, 3]}"))) {
      for (int i = 0; i < 2; i++) {
        Row row = rows.next();
        assertThat(row.targets()).containsExactly(2, 3, X);
        assertThat(row.isPacked()).isFalse();
      }
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"\r\n", "\r", "\n\n", "\r\n \t\r\n"})
  void linesReadTheSameWithAMarkAndOtherEnds(String end) throws IOException {
    Path saved = write("b.data", "\ufeff" + end + LINES.replace("\n", end));

    assertThat(read(saved, 5, 4)).isEqualTo(read(write("a.jsonl", LINES), 5, 4));
  }

  @ParameterizedTest
  @ValueSource(strings = {"\r\n", "\r"})
  void longTextReadsTheSameWithAMarkAndOtherEnds(String end) throws IOException {
    String text = "été\n\n日本\n".repeat(20_000);
    byte[] bytes = text.getBytes(UTF_8);

    try (var rows = open(bytes.length, write("a.txt", "\ufeff" + text.replace("\n", end)))) {
      Row row = rows.next();

      assertThat(row.isPacked()).isFalse();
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

    try (var rows = RowStream.open(List.of(file), BYTES, 50, OptionalLong.of(1))) {
      List<Integer> first = Arrays.stream(rows.next().ids()).boxed().toList();
      List<Integer> second = Arrays.stream(rows.next().ids()).boxed().toList();

      assertThat(first).containsExactlyInAnyOrderElementsOf(all).isNotEqualTo(all);
      assertThat(second).containsExactlyInAnyOrderElementsOf(all).isNotEqualTo(first);
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void goesOnFromAnyPlace(boolean shuffles) throws IOException {
    List<Path> files = List.of(write("a.jsonl", LINES), write("b.txt", "some more words\n"));
    OptionalLong seed = shuffles ? OptionalLong.of(3) : OptionalLong.empty();

    try (var unbroken = RowStream.open(files, BYTES, 4, seed)) {
      for (int row = 0; row < 30; row++) {
        try (var resumed = RowStream.open(files, BYTES, 4, seed)) {
          Place place = unbroken.place();
          assertThat(resumed.seek(place, unbroken.fingerprint(place) + 1)).isFalse();
          assertThat(resumed.seek(place, unbroken.fingerprint(place))).isTrue();
          assertThat(describe(resumed.next())).isEqualTo(describe(unbroken.next()));
        }
      }
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"7", "                    7"})
  void aShuffledPlaceSurvivesTheMendingOfALine(String mended) throws IOException {
    String lines = " ".repeat(4096) + "\n{\"input_ids\": [%s]}\n" + LINES.repeat(10);
    for (long seed = 0; seed < 8; seed++) {
      List<Path> files = List.of(write("a.jsonl", lines.formatted("   7")));
      Place place;
      long fingerprint;
      String expected;
      try (var before = RowStream.open(files, BYTES, 5, OptionalLong.of(seed))) {
        var _ = before.next();
        place = before.place();
        fingerprint = before.fingerprint(place);
        expected = describe(before.next());
      }

      write("a.jsonl", lines.formatted(mended));

      try (var after = RowStream.open(files, BYTES, 5, OptionalLong.of(seed))) {
        assertThat(after.seek(place, fingerprint)).isTrue();
        assertThat(describe(after.next())).isEqualTo(expected);
      }
    }
  }

  @Test
  void tellsTextFromIds() throws IOException {
    try (var plain = open(4, write("a.txt", "words"));
        var text = open(4, write("b.jsonl", "{\"text\": \"words\"}"));
        var ids = open(4, write("c.jsonl", "{\"input_ids\": [1]}"))) {
      assertThat(Stream.of(plain, text, ids).map(RowStream::checkStart))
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

  private static String describe(Row row) {
    return Arrays.deepToString(new Object[] {row.ids(), row.targets(), row.boundaries()});
  }

  private static RowStream open(int length, Path file) {
    return RowStream.open(List.of(file), BYTES, length, OptionalLong.empty());
  }

  private Path write(String name, String text) throws IOException {
    return Files.writeString(folder.resolve(name), text);
  }
}
