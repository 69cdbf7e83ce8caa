package io.github.ulysses4j.transformer.fuzz;

import static io.github.ulysses4j.transformer.fuzz.FuzzTarget.CHECKPOINT;
import static io.github.ulysses4j.transformer.fuzz.FuzzTarget.CONFIG;
import static io.github.ulysses4j.transformer.fuzz.FuzzTarget.JSONL;
import static io.github.ulysses4j.transformer.fuzz.FuzzTarget.TEMPLATES;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.params.provider.Arguments.arguments;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Optional;
import java.util.stream.Stream;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;

/** Inputs that a parser once mishandled, and the fuzzer's seeds with other line ends and BOMs. */
class FindingsTest {
  @TempDir Path folder;

  static Stream<Arguments> findings() {
    return Stream.of(
        arguments(CONFIG, FuzzSeeds.LLAMA3.replace("1e-5", "1e-50"), "rms_norm_eps is 1.0E-50"),
        arguments(CONFIG, FuzzSeeds.LLAMA3.replace("0.02", "1e50"), "initializer_range is 1.0E50"),
        arguments(CONFIG, FuzzSeeds.YARN.replace("1.0,", "1e60,"), "within f32's range"),
        arguments(CONFIG, FuzzSeeds.YARN.replace(": 32,", ": 1e-320,"), "gives no frequencies"),
        arguments(CONFIG, "{\"a\":".repeat(40), "past a limit: Document nesting depth (33)"),
        arguments(
            CONFIG,
            FuzzSeeds.CONFIG.replace("{", "{\"" + "x".repeat(3000) + "_experts\":1,"),
            "x..."),
        arguments(CONFIG, FuzzSeeds.CONFIG.replace(": 1,", ": 1"), "not valid JSON on line 3"),
        arguments(CONFIG, FuzzSeeds.LLAMA3.replace("1e-5", "\"1e-5\""), "is the string '1e-5'"),
        arguments(
            CONFIG, FuzzSeeds.LLAMA3.replace("1e-5", "NaN"), "is NaN, but it must be a finite"),
        arguments(CONFIG, "// mine\n" + FuzzSeeds.LLAMA3, "comment. Mend it."),
        arguments(CHECKPOINT, index("model-step2", "\\ud800"), "in the locale's characters"),
        arguments(CHECKPOINT, state("a.txt", "a\\u0000"), "in the locale's characters"),
        arguments(CHECKPOINT, state("f32", "f16"), "dtype is 'f16'"),
        arguments(CHECKPOINT, state("0.02", "-1"), "lr is -1"),
        arguments(CHECKPOINT, state("0.95", "1"), "beta2 is 1"),
        arguments(CHECKPOINT, state("\"batch\": 3", "\"batch\": 2147483647"), "accumulate is 2"),
        arguments(JSONL, "{\"input_ids\":[" + "1,".repeat(1 << 24), "past a limit: Token count"),
        arguments(TEMPLATES, "{\"needlePrompt\": \"{key}{context}{context}\"}", "{context} once"));
  }

  @ParameterizedTest(name = "{0}: {2}")
  @MethodSource("findings")
  void refusesByName(FuzzTarget parser, String input, String words) throws IOException {
    assertThat(refusalOf(parser, input).orElseThrow()).contains(words);
  }

  @ParameterizedTest
  @EnumSource
  void readsEverySeed(FuzzTarget parser) throws IOException {
    for (String seed : FuzzSeeds.texts(parser).toList()) {
      assertThat(refusalOf(parser, seed)).as(seed).isEmpty();
    }
  }

  @ParameterizedTest
  @EnumSource(names = "SAFETENSORS", mode = EnumSource.Mode.EXCLUDE)
  void readsOtherLineEndsSpacingAndAByteOrderMark(FuzzTarget parser) throws IOException {
    for (String seed : FuzzSeeds.texts(parser).toList()) {
      for (String end : new String[] {"\r\n", "\r", " \t\n\n"}) {
        assertThat(refusalOf(parser, "\ufeff" + seed.replace("\n", end))).as(seed).isEmpty();
      }
    }
  }

  private Optional<String> refusalOf(FuzzTarget parser, String input) throws IOException {
    return parser.refusalOf(input.getBytes(UTF_8), folder);
  }

  private static String index(String part, String replacement) {
    return FuzzSeeds.INDEX.replace(part, replacement) + "\0" + FuzzSeeds.STATE;
  }

  private static String state(String part, String replacement) {
    return FuzzSeeds.INDEX + "\0" + FuzzSeeds.STATE.replace(part, replacement);
  }
}
