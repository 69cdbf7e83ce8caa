package io.github.ulysses4j.cli.infer;

import io.github.ulysses4j.cli.console.Converters;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.Utf8File;
import io.github.ulysses4j.transformer.tokenizer.Tokenizer;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The three ways to give {@code generate} a prompt. */
final class PromptOptions {
  @Option(names = "--prompt", paramLabel = "TEXT", description = "The text to continue.")
  private @Nullable String text;

  @Option(
      names = "--prompt-file",
      paramLabel = "FILE",
      description = "A UTF-8 file with the prompt, or /dev/stdin.")
  private @Nullable Path file;

  @Option(
      names = "--prompt-ids",
      converter = Converters.AnyInt.class,
      split = "\\s*,\\s*",
      splitSynopsisLabel = ",",
      paramLabel = "ID",
      description = "The prompt as token ids; no special token is added.")
  private @Nullable List<Integer> ids;

  boolean isText() {
    return ids == null;
  }

  /** Returns the text to print before the continuation: that of {@code --prompt}, or nothing. */
  String echo() {
    return Objects.requireNonNullElse(text, "");
  }

  /**
   * Returns at least one token. With no prompt, that is the tokenizer's start token, if it has one.
   */
  int[] tokens(Tokenizer tokenizer) {
    Refusal.require(
        Stream.of(text, file, ids).filter(Objects::nonNull).count() <= 1,
        "There is more than one prompt. Give one of --prompt, --prompt-file and --prompt-ids.");
    Refusal.require(
        !echo().contains("\ufffd"),
        "--prompt has characters that this locale cannot read. Set LANG=C.UTF-8, or use --prompt-file.");
    int[] tokens =
        ids != null
            ? ids.stream().mapToInt(id -> id).toArray()
            : tokenizer.encodePrompt(file == null ? echo() : Utf8File.read(file), "the prompt");
    Refusal.require(
        tokens.length > 0,
        "The prompt has no tokens, but a model needs one to go on from."
            + " Give --prompt, --prompt-file or --prompt-ids.");
    for (int id : tokens) {
      Refusal.require(
          id >= 0 && id < tokenizer.vocabulary(),
          "--prompt-ids has %d, but this model's ids are 0 to %d. Use its own tokenizer's.",
          id,
          tokenizer.vocabulary() - 1);
    }
    return tokens;
  }
}
