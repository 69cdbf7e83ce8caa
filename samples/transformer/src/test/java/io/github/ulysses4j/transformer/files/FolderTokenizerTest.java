package io.github.ulysses4j.transformer.files;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.tokenizer.Tokenizer;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

class FolderTokenizerTest {
  @TempDir Path folder;

  static List<Named<JsonObject>> cases() {
    return FolderCases.of("tokenizers");
  }

  private Tokenizer open(String base, String files) throws IOException {
    FolderCases.writeBase(folder, base);
    FolderCases.write(folder, files);
    return ModelFolder.open(folder).tokenizer();
  }

  @ParameterizedTest
  @MethodSource("cases")
  void givesTheIdsAndTheTextThatTransformersDoes(JsonObject expected) throws IOException {
    Map<String, @Nullable Object> files = expected.object("files").fields();
    Map<String, @Nullable Object> config = expected.object("files").object("config.json").fields();
    config.put("vocab_size", 1000);
    files.put("config.json", config);
    FolderCases.writeBase(folder, expected.text("base"));
    FolderCases.write(folder, new JsonObject("files", files));

    List<?> texts = FolderCases.all().list("texts");
    try (Tokenizer tokenizer = ModelFolder.open(folder).tokenizer()) {
      for (int i = 0; i < texts.size(); i++) {
        int[] ids = FolderCases.ints(expected.list("ids").get(i));
        assertThat(tokenizer.encodePrompt((String) texts.get(i), "the text"))
            .as("%s of %s", texts.get(i), expected.get("files"))
            .containsExactly(ids);
        if (expected.has("decoded")) {
          assertThat(tokenizer.decode(Arrays.stream(ids).boxed().toList()))
              .as("%s", expected.get("files"))
              .isEqualTo(expected.list("decoded").get(i));
        }
      }
    }
  }

  @ParameterizedTest
  @CsvSource({"characters, Qwen2Tokenizer", "bytes, LlamaTokenizerFast"})
  void aClassThatWouldLoseEverySpaceLeavesTheFileAsItIs(String base, String name)
      throws IOException {
    String files =
        "'config.json': {'vocab_size': 1000}, 'tokenizer_config.json': {'tokenizer_class': '%s'}"
            .formatted(name);
    try (Tokenizer tokenizer = open(base, files)) {
      int[] ids = tokenizer.encodePrompt("The tide is out", "the text");
      assertThat(tokenizer.decode(Arrays.stream(ids).boxed().toList()))
          .isEqualTo("The tide is out");
    }
  }

  @Test
  void addsNoStartOrEndTokenThatATextHasAlready() throws IOException {
    try (Tokenizer tokenizer = open("characters", "")) {
      int[] framed = tokenizer.encodeDocument("The tide", "the text");

      assertThat(framed).startsWith(1).endsWith(2).containsOnlyOnce(1, 2);
      for (String text : List.of("<s>The tide", "The tide</s>", "<s>The tide</s>")) {
        assertThat(tokenizer.encodeDocument(text, "the text")).as(text).isEqualTo(framed);
      }
      assertThat(tokenizer.encodePrompt("<s>", "the text")).containsExactly(1);
      assertThat(tokenizer.encodeDocument("</s>", "the text")).containsExactly(1, 2);
    }
  }

  @ParameterizedTest
  @CsvSource({"llama, </s>", "mistral, </s>", "llama, <|im_end|>", "mistral, <|im_end|>"})
  void aSentencePieceModelAppendsItsEndTokenToDocumentsOnly(String family, String token)
      throws IOException {
    String files =
        """
        'config.json': {'model_type': '%s', 'vocab_size': 1000, 'eos_token_id': null},
        'tokenizer_config.json':
          {'tokenizer_class': 'LlamaTokenizer', 'add_eos_token': true, 'eos_token': '%s'}
        """
            .formatted(family, token);
    try (Tokenizer tokenizer = open("pieces", files)) {
      int[] end = tokenizer.encodePrompt(token, "the text");

      assertThat(end).hasSize(1);
      assertThat(tokenizer.encodeDocument("The tide", "the text"))
          .endsWith(end)
          .containsOnlyOnce(end);
      assertThat(tokenizer.encodePrompt("The tide", "the text")).doesNotContain(end);
    }
  }

  @ParameterizedTest
  @CsvSource({
    "'IQ== 0\nIg== 1\n', is a tiktoken file",
    "'version https://git-lfs.github.com/spec/v1\n', is a Git LFS pointer",
    "<html>, is no SentencePiece model",
    "'', is cut short"
  })
  void aTokenizerModelOfAnotherKindRefusesOnlyText(String content, String words)
      throws IOException {
    Files.writeString(folder.resolve("tokenizer.model"), content);
    try (Tokenizer tokenizer = open("none", "")) {
      assertThat(ModelFolder.open(folder).hasTokenizer()).isFalse();
      assertThatThrownBy(() -> tokenizer.encodePrompt("a", "the text"))
          .isInstanceOf(Refusal.class)
          .hasMessageContaining(words);
    }
  }

  @Test
  void refusesATokenizerModelThatIsCutAnywhere() throws IOException {
    FolderCases.writeBase(folder, "pieces");
    Path file = folder.resolve("tokenizer.model");
    byte[] whole = Files.readAllBytes(file);
    try (Tokenizer tokenizer = open("none", "")) {
      for (int length = whole.length - 1;
          length > 0;
          length -= length > whole.length - 200 ? 1 : 97) {
        Files.write(file, Arrays.copyOf(whole, length));
        assertThatThrownBy(() -> tokenizer.encodePrompt("a", "the text"))
            .hasMessageContaining("is cut short");
      }
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          2      | [1, 2]    | 2 | 1 2
          2      | 0         | 0 | 0
          [5, 2] | [2, 5]    | 5 | 2 5
          2      | [999, 7]  | 7 | 7
          null   | [7, 3]    | 7 | 3 7
          4      | null      | 4 | 4
          """)
  void aDocumentEndsWithATokenThatStopsGeneration(
      String config, String generation, int last, String all) throws IOException {
    String files =
        "'config.json': {'eos_token_id': %s}, 'generation_config.json': {'eos_token_id': %s}"
            .formatted(config, generation);
    try (Tokenizer tokenizer = open("characters", files)) {
      assertThat(tokenizer.encodeDocument("The tide", "the text")).endsWith(last);
    }
    assertThat(ModelFolder.open(folder).endIds())
        .map(String::valueOf)
        .containsExactlyInAnyOrder(all.split(" "));
  }

  @ParameterizedTest
  @CsvSource({
    "characters, llama, [2]",
    "characters, qwen3, []",
    "pieces, mistral, [2]",
    "unigram, llama, []",
    "bytes, llama, []",
    "none, llama, []"
  })
  void aLlamaThatNamesNoEndTokenHasTheUsualOne(String base, String family, String ids)
      throws IOException {
    FolderCases.writeBase(folder, base);
    Map<String, @Nullable Object> config =
        JsonObject.read(FolderCases.LLAMA.resolve("config.json")).fields();
    config.remove("eos_token_id");
    config.put("model_type", family);
    Files.write(folder.resolve("config.json"), JsonObject.format(config));

    assertThat(ModelFolder.open(folder).endIds()).hasToString(ids);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '"',
      textBlock =
          """
          characters            | 'tokenizer_class': 'GemmaTokenizer'                      | tokenizer_class is
          characters            | 'split_special_tokens': true                             | split_special_tokens is
          characters            | 'fast_tokenizer_files': ['tokenizer.4.0.json']           | fast_tokenizer_files is
          characters            | 'fix_mistral_regex': true, 'tokenizer_class': null       | fix_mistral_regex is
          characters            | 'added_tokens_decoder': {'one': 'a'}                     | must be a token's id
          characters            | 'eos_token': 2                                           | list 2 as a token
          pieces                | 'tokenizer_class': 'GPT2Tokenizer'                       | vocabulary of characters
          unigram               | 'tokenizer_class': 'LlamaTokenizer'                      | is a unigram
          vocabulary and merges | 'tokenizer_class': 'TokenizersBackend'                   | need a tokenizer_class
          vocabulary and merges | 'tokenizer_class': 'GPT2Tokenizer', 'add_bos_token': true | add_bos_token is
          """)
  void refusesASettingByName(String base, String settings, String words) throws IOException {
    String files =
        "'config.json': {'transformers_version': null}, 'tokenizer_config.json': {%s}"
            .formatted(settings);
    try (Tokenizer tokenizer = open(base, files)) {
      assertThatThrownBy(() -> tokenizer.encodePrompt("a", "the text"))
          .isInstanceOf(Refusal.class)
          .hasMessageContaining(words);
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '"',
      textBlock =
          """
          true  | 'config.json': {'vocab_size': 256}                               | true
          false | 'config.json': {'vocab_size': 512}                               | true
          true  | 'config.json': {'vocab_size': 512, 'ulysses4j_byte_level': true} | true
          true  | 'config.json': {'vocab_size': 512}                               | false
          true  | 'config.json': {'vocab_size': 128}                               | false
          true  | 'config.json': {'ulysses4j_byte_level': false}                   | false
          true  | 'tokenizer_config.json': {}                                      | false
          false | 'tekken.json': {}                                                | false
          """)
  void onlyAByteLevelModelReadsTextWithoutATokenizer(
      boolean trained, String files, boolean readsBytes) throws IOException {
    if (trained) {
      Files.copy(
          FolderCases.LLAMA.resolve("model.safetensors"), folder.resolve("model.safetensors"));
    }
    try (Tokenizer tokenizer = open("none", files)) {
      if (readsBytes) {
        assertThat(tokenizer.encodeDocument("ab", "the text")).containsExactly(97, 98);
      } else {
        assertThatThrownBy(() -> tokenizer.encodeDocument("ab", "the text"))
            .hasMessageContaining("has no tokenizer.json");
      }
    }
    assertThat(ModelFolder.open(folder).config().json())
        .containsEntry(ModelFolder.BYTE_LEVEL, readsBytes);
  }
}
