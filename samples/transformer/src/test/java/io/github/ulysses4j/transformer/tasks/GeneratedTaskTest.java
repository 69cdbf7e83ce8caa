package io.github.ulysses4j.transformer.tasks;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import io.github.ulysses4j.transformer.data.PackedRow;
import io.github.ulysses4j.transformer.data.PackingOptions;
import io.github.ulysses4j.transformer.data.RowStream;
import io.github.ulysses4j.transformer.tasks.GeneratedTask.Sample;
import io.github.ulysses4j.transformer.tokenizer.ByteTokenizer;
import io.github.ulysses4j.transformer.tokenizer.Tokenizer;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.OptionalLong;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class GeneratedTaskTest {
  private static final Tokenizer BYTES = new ByteTokenizer(256);
  private static final GeneratedTask.Source BUILT_IN =
      new GeneratedTask.Source(Haystack.of(List.of()), PromptTemplates.builtIn(), BYTES);

  @TempDir Path folder;

  private static String textOf(int[] ids) {
    return BYTES.decode(Arrays.stream(ids).boxed().toList());
  }

  private static String find(String pattern, String text) {
    Matcher matcher = Pattern.compile(pattern).matcher(text);
    assertThat(matcher.find()).as("%s in %s", pattern, text).isTrue();
    return matcher.group(1);
  }

  @ParameterizedTest
  @CsvSource({"NEEDLE, 1, 0", "NEEDLE, 1, 0.5", "MULTIKEY, 4, 0.25", "MULTIKEY, 4, 1"})
  void theAskedKeyHasTheAnswerAtItsDepth(GeneratedTask task, int needles, double depth) {
    for (long seed = 0; seed < 20; seed++) {
      Sample sample = task.sample(BUILT_IN, 8000, depth, seed);
      String text = textOf(sample.prompt());
      String key = find("goes with (\\w+)", text);

      assertThat(sample.prompt().length + sample.reply().length).isBetween(7960, 8000);
      assertThat(sample.answers()).containsExactly(find("for " + key + " is (\\d{6})\\.", text));
      assertThat(Pattern.compile("is \\d{6}").matcher(text).results()).hasSize(needles);
      assertThat(text.indexOf(sample.answers().getFirst()) / 8000.0).isCloseTo(depth, within(0.03));
      assertThat(task.sample(BUILT_IN, 500, depth, seed).answers()).isEqualTo(sample.answers());
    }
  }

  @Test
  void followingTheAssignmentsInOrderGivesTheAnswers() {
    for (long seed = 0; seed < 20; seed++) {
      Sample sample = GeneratedTask.VARIABLES.sample(BUILT_IN, 400 + 100 * (int) seed, 0, seed);
      String text = textOf(sample.prompt());
      var equal = new ArrayList<>(List.of(find("variables equal (\\d+)", text)));
      var links = Pattern.compile("Let (\\w+) = (\\w+)\\.").matcher(text).results().toList();
      links.stream()
          .filter(link -> equal.contains(link.group(2)))
          .forEach(link -> equal.add(link.group(1)));

      assertThat(links).hasSize(8);
      assertThat(sample.answers()).isEqualTo(equal.subList(1, equal.size())).hasSize(4);
    }
  }

  @Test
  void aUsersWordsAndHaystackNeedNoSpacesAndRepeat() throws IOException {
    Path hay = Files.writeString(folder.resolve("hay.txt"), "\ufeff船は北へ進む。海は静か🙂。\r\n");
    Path words =
        Files.writeString(
            folder.resolve("words.json"),
            """
            {"needle": "{key}の番号は{value}。", "needlePrompt": "{context}{key}の番号は？",
             "keys": ["桜", "松", "竹", "$1{value}"]}
            """);
    var source =
        new GeneratedTask.Source(Haystack.of(List.of(hay)), PromptTemplates.read(words), BYTES);

    for (int length = 900; length < 920; length++) {
      Sample sample = GeneratedTask.MULTIKEY.sample(source, length, 0.5, length);
      assertThat(sample.prompt().length).isBetween(length - 16, length - 8);
      assertThat(textOf(sample.prompt()))
          .contains("の番号は" + sample.answers().getFirst(), "$1{value}の番号は")
          .doesNotContain("?", "\ufffd", "\ufeff", "\r", "code");
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "{\"needle\": \"{key} {vale}\"} | needs the slots {key}, {value}",
        "{\"neddle\": \"\"} | no such template",
        "{\"keys\": [\"a\", \"a\", \"b\", \"c\"]} | at least 4 different"
      })
  void badTemplatesAreRefused(String json, String message) throws IOException {
    Path file = Files.writeString(folder.resolve("words.json"), json);
    assertThatThrownBy(() -> PromptTemplates.read(file)).hasMessageContaining(message);
  }

  @Test
  void eachTrainingRowIsOneNewSampleWithLabelsOnItsReplyAlone() {
    try (var rows =
        RowStream.open(
            List.of(Path.of("task:needle")),
            new PackingOptions(BYTES, 300, true),
            OptionalLong.empty())) {
      var replies = new ArrayList<String>();
      for (int i = 0; i < 10; i++) {
        PackedRow row = rows.next();
        replies.add(
            textOf(Arrays.stream(row.targets()).filter(id -> id != PackedRow.IGNORED).toArray()));
        assertThat(row.boundaries()).containsExactly(0, 300);
        assertThat(replies.getLast()).isEqualTo(find("is( \\d{6}\\.) ", textOf(row.ids())));
      }
      assertThat(replies).doesNotHaveDuplicates();
    }
  }
}
