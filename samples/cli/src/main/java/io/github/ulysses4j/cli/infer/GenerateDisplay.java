package io.github.ulysses4j.cli.infer;

import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.Json;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.ranks.Deployment;
import io.github.ulysses4j.transformer.data.Tokenizer;
import io.github.ulysses4j.transformer.generate.Generator;
import io.github.ulysses4j.transformer.generate.TextStream;
import org.jspecify.annotations.Nullable;

/** Prints a continuation as it comes, as text or as ids, and then its figures. Leader only. */
final class GenerateDisplay implements Generator.Listener {
  private final CommandEnvironment env;
  private final Progress progress;
  private final Deployment deployment;
  private final boolean json;
  private @Nullable TextStream text;
  private String pending = "";
  private int promptTokens;
  private int shown;

  GenerateDisplay(CommandEnvironment env, Progress progress, Deployment deployment, boolean json) {
    this.env = env;
    this.progress = progress;
    this.deployment = deployment;
    this.json = json;
  }

  /** Shows text in the place of ids, after an echo of the prompt. */
  void showText(Tokenizer tokenizer, int[] prompt, String echo) {
    text = new TextStream(tokenizer, prompt);
    pending = echo;
  }

  void begin(int tokens) {
    promptTokens = tokens;
    progress.beginBar("reading the prompt", tokens);
  }

  @Override
  public void read(int tokens) {
    progress.advance(tokens);
  }

  /** Stops once nobody reads the output. */
  @Override
  public boolean chose(int id) {
    print(text != null ? text.add(id) : (shown == 0 ? "" : ",") + id);
    shown++;
    return !env.out().checkError();
  }

  private void print(String piece) {
    if (shown == 0) {
      progress.close();
    }
    if (!json) {
      env.out().print(pending + piece);
      env.out().flush();
      pending = "";
    }
  }

  void end(Generator.Result result, long cacheBytes) {
    print(text == null ? "" : text.flush());
    if (json) {
      env.out().println(json(result, cacheBytes));
      return;
    }
    env.out().println();
    int more = result.ids().size() - 1;
    env.tell(
        "After a prompt of %s, the first token took %s%s. %s The cache is %s a rank, for %s on %s."
            .formatted(
                Text.count(promptTokens, "token"),
                Text.seconds(result.prefillSeconds()),
                more == 0
                    ? ""
                    : ", and %d more came at %s tokens/s"
                        .formatted(more, Text.number(result.decodeTokensPerSecond())),
                result.ended() ? "The model ended the text." : "That is --max-tokens.",
                Text.bytes((double) cacheBytes),
                Text.count(deployment.ranks(), "rank"),
                deployment.describe()));
  }

  private Json json(Generator.Result result, long cacheBytes) {
    var report = new Json().with("ids", result.ids());
    return deployment
        .addTo(text == null ? report : report.with("text", text.text()))
        .with("ended", result.ended())
        .with("promptTokens", promptTokens)
        .with("prefillSeconds", result.prefillSeconds())
        .with("decodeTokensPerSecond", result.ids().size() > 1 ? result.decodeTokensPerSecond() : 0)
        .with("cacheBytes", cacheBytes);
  }
}
