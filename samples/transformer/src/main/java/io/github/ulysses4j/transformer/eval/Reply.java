package io.github.ulysses4j.transformer.eval;

import io.github.ulysses4j.transformer.data.Tokenizer;
import io.github.ulysses4j.transformer.generate.Generator;
import io.github.ulysses4j.transformer.generate.TextStream;
import java.util.function.IntConsumer;

/** Asks a model. */
final class Reply {
  private Reply() {}

  /** Returns the first line of the continuation that is not blank. */
  static String to(
      int[] prompt,
      int mostTokens,
      Generator generator,
      Tokenizer tokenizer,
      IntConsumer progress) {
    var stream = new TextStream(tokenizer, prompt);
    var _ =
        generator.generate(
            prompt,
            mostTokens,
            new Generator.Listener() {
              @Override
              public void read(int tokens) {
                progress.accept(tokens);
              }

              @Override
              public boolean chose(int id) {
                return !stream.add(id).contains("\n")
                    || !stream.text().stripLeading().contains("\n");
              }
            });
    var _ = stream.flush();
    return stream.text().stripLeading().lines().findFirst().orElse("");
  }
}
