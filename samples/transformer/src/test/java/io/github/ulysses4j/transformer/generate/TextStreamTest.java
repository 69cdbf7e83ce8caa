package io.github.ulysses4j.transformer.generate;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.transformer.tokenizer.ByteTokenizer;
import io.github.ulysses4j.transformer.tokenizer.HfTokenizer;
import io.github.ulysses4j.transformer.tokenizer.Tokenizer;
import io.github.ulysses4j.transformer.tokenizer.TokenizerFiles;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class TextStreamTest {
  /** As Llama 2's, it drops a text's first space, and spells rare characters as bytes. */
  private static final String TOKENIZER =
      """
      {"version": "1.0",
       "added_tokens": [{"id": 0, "content": "<s>", "special": true, "single_word": false,
         "lstrip": false, "rstrip": false, "normalized": false}],
       "decoder": {"type": "Sequence", "decoders": [
         {"type": "Replace", "pattern": {"String": "_"}, "content": " "}, {"type": "ByteFallback"},
         {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]},
       "model": {"type": "BPE", "merges": [],
         "vocab": {"<s>": 0, "a": 1, "_a": 2, "<0xC3>": 3, "<0xA9>": 4}}}
      """;

  private static Tokenizer open(Path folder, int vocabulary) {
    return new HfTokenizer(
        new TokenizerFiles(folder, Map.of("model_type", "llama")), vocabulary, List.of(), false);
  }

  private static List<String> pieces(TextStream stream, int... ids) {
    return Arrays.stream(ids).mapToObj(stream::add).toList();
  }

  @Test
  void keepsSpacesAndHoldsBackHalfACharacter(@TempDir Path folder) throws IOException {
    Files.writeString(folder.resolve("tokenizer.json"), TOKENIZER);
    try (var tokenizer = open(folder, 5)) {
      assertThat(pieces(new TextStream(tokenizer, new int[] {0, 2}), 2, 0, 0, 2, 3, 4, 3, 4, 1))
          .containsExactly(" a", "", "", " a", "", "é", "", "é", "a");
      assertThat(pieces(new TextStream(tokenizer, new int[] {0}), 2, 2)).containsExactly("a", " a");
    }
  }

  @Test
  void aLongRunOfTokensThatEndInsideCharactersIsShownWhole(@TempDir Path folder)
      throws IOException {
    // The letters stand for the bytes C3, A9 and C3, and A9: each é lies across two tokens.
    Files.writeString(
        folder.resolve("tokenizer.json"),
        """
        {"decoder": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true},
         "model": {"type": "BPE", "merges": [], "vocab": {"a": 0, "Ã": 1, "©Ã": 2, "©": 3}}}
        """);
    try (var tokenizer = open(folder, 4)) {
      var stream = new TextStream(tokenizer, new int[] {0});
      int[] ids = new int[140];
      Arrays.setAll(ids, i -> i == 0 ? 1 : i < 100 ? 2 : i == 100 ? 3 : 0);

      assertThat(String.join("", pieces(stream, ids))).isEqualTo("é".repeat(100) + "a".repeat(39));
    }
  }

  @Test
  void bytesThatEndInsideACharacterAreShownAsBroken() {
    try (var tokenizer = new ByteTokenizer(300)) {
      var stream = new TextStream(tokenizer, tokenizer.encode("", "日本語", "the prompt"));
      assertThat(pieces(stream, 0xf0, 0x9f, 0x99, 0x82, 299, 'x', 0xc3))
          .containsExactly("", "", "", "🙂", "", "\ufffdx", "");
      assertThat(stream.flush()).isEqualTo("\ufffd");
    }
  }
}
