package io.github.ulysses4j.transformer.tokenizer;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.transformer.data.PackingOptions;
import io.github.ulysses4j.transformer.data.RowStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.OptionalLong;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class HfTokenizerTest {
  /** As Llama 2's: it starts a text with token 0 and a space, and merges across no word. */
  private static final String TOKENIZER =
      """
      {"version": "1.0", "added_tokens": [],
       "truncation": {"max_length": 4, "strategy": "LongestFirst", "stride": 0},
       "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "_"},
         {"type": "Replace", "pattern": {"String": " "}, "content": "_"}]},
       "post_processor": {"type": "TemplateProcessing",
         "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}},
                    {"Sequence": {"id": "A", "type_id": 0}}],
         "pair": [{"Sequence": {"id": "A", "type_id": 0}}, {"Sequence": {"id": "B", "type_id": 0}}],
         "special_tokens": {"<s>": {"id": "<s>", "ids": [0], "tokens": ["<s>"]}}},
       "model": {"type": "BPE", "merges": ["_ a", "_a b"],
         "vocab": {"<s>": 0, "</s>": 1, "_": 2, "a": 3, "b": 4, "\\n": 5, "_a": 6, "_ab": 7}}}
      """;

  @TempDir Path folder;

  @Test
  void aLongPromptIsEncodedInChunksAndNoFurtherThanNeeded() throws IOException {
    // The vocabulary drops each c, which keeps the tokens of over 2^20 characters few.
    String text = ("ab a\nb " + "c".repeat(56) + " ").repeat(16_500);
    try (var tokenizer = open(TOKENIZER, 8)) {
      int[] whole = tokenizer.encode("", text, "the prompt");

      assertThat(Arrays.mismatch(tokenizer.encodePrompt(text, "the prompt"), whole)).isEqualTo(-1);
      assertThat(tokenizer.encodeStart(text, 100, "the prompt").length)
          .isBetween(100, whole.length / 10);
    }
  }

  @Test
  void framesADocumentAndIgnoresTruncation() throws IOException {
    try (var tokenizer = open(TOKENIZER, 8)) {
      assertThat(encode(tokenizer, "ab a\nb")).containsExactly(0, 7, 6, 5, 4, 1);
    }
    assertThat(System.getProperty("OPT_OUT_TRACKING")).isEqualTo("true");
    assertThat(System.getProperty("ai.djl.offline")).isEqualTo("true");
  }

  @ParameterizedTest
  @ValueSource(strings = {" ", "\n"})
  void aFileReadInChunksGivesTheTokensOfTheWholeText(String gap) throws IOException {
    String text = String.join(gap, "ab", "a", "bab", "").repeat(16_000);
    Path file = Files.writeString(folder.resolve("a.txt"), text);

    try (var tokenizer = open(TOKENIZER, 8)) {
      int[] whole = encode(tokenizer, text);
      try (var rows =
          RowStream.open(
              List.of(file),
              new PackingOptions(tokenizer, whole.length, true),
              OptionalLong.empty())) {
        assertThat(Arrays.mismatch(rows.next().ids(), whole)).isEqualTo(-1);
      }
    }
  }

  @Test
  void refusesABrokenFileAndAnotherModelsIds() throws IOException {
    try (var broken = open("{\"model\": {}}", 8)) {
      assertThatThrownBy(() -> encode(broken, "a")).hasMessageStartingWith("Cannot load");
    }
    try (var larger = open(TOKENIZER, 7)) {
      assertThatThrownBy(() -> encode(larger, "ab"))
          .hasMessageContaining("into the id 7, but vocab_size is 7");
    }
  }

  private static int[] encode(Tokenizer tokenizer, String text) {
    return tokenizer.encode(new byte[0], text.getBytes(UTF_8), true, "the text");
  }

  private Tokenizer open(String json, int vocabulary) throws IOException {
    Files.writeString(folder.resolve("tokenizer.json"), json);
    return new HfTokenizer(
        new TokenizerFiles(folder, Map.of("model_type", "llama")), vocabulary, List.of(1), false);
  }
}
