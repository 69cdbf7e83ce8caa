package io.github.ulysses4j.cli.infer;

import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.JsonOutput;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.ranks.Deployment;
import io.github.ulysses4j.transformer.generate.Generator;
import io.github.ulysses4j.transformer.generate.TextStream;
import io.github.ulysses4j.transformer.tokenizer.Tokenizer;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Prints generated tokens as they arrive, as text or as ids, and then the speed. Only the leader
 * uses it.
 */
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

  /** Switches from printing ids to printing text, which starts with {@code echo}. */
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

  /** Prints a token. Returns false, to stop generating, if standard output has been closed. */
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
      env.out().println(JsonOutput.format(json(result, cacheBytes)));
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

  private Map<String, @Nullable Object> json(Generator.Result result, long cacheBytes) {
    var json = JsonOutput.object();
    json.put("ids", result.ids());
    if (text != null) {
      json.put("text", text.text());
    }
    json.putAll(deployment.json());
    json.put("ended", result.ended());
    json.put("promptTokens", promptTokens);
    json.put("prefillSeconds", result.prefillSeconds());
    json.put("decodeTokensPerSecond", result.ids().size() > 1 ? result.decodeTokensPerSecond() : 0);
    json.put("cacheBytes", cacheBytes);
    return json;
  }
}
