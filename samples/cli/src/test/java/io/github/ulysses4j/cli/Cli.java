package io.github.ulysses4j.cli;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.SystemInfo;
import io.github.ulysses4j.memory.Device;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.BiFunction;
import java.util.function.LongConsumer;
import java.util.stream.Stream;

/** One finished run of the command: in this process, unless {@link OtherJvm} made it. */
public record Cli(int status, String out, String err) {
  public static Cli run(String arguments, Object... more) {
    return run(false, new SystemInfo(Path.of("/")), LocalAttention::on, arguments, more);
  }

  /**
   * The arguments are split at spaces; each of the others is passed whole. A command that names no
   * device runs on the CPU, since tests may see GPUs.
   */
  public static Cli run(
      boolean debug,
      SystemInfo system,
      BiFunction<Device, LongConsumer, LocalAttention> kernels,
      String arguments,
      Object... more) {
    var out = new StringWriter();
    var err = new StringWriter();
    var env =
        new CommandEnvironment(
            new PrintWriter(out),
            new PrintWriter(err),
            false,
            debug,
            system,
            Optional.empty(),
            kernels);
    String placed =
        arguments.contains("--device")
            ? arguments
            : arguments.replaceFirst(
                "^(attend|compare|doctor|eval|generate|train)\\b", "$1 --device cpu");
    String[] args =
        Stream.concat(Arrays.stream(placed.split(" ")), Arrays.stream(more).map(String::valueOf))
            .filter(word -> !word.isEmpty())
            .toArray(String[]::new);
    return new Cli(Main.run(env, args), out.toString(), err.toString());
  }

  public Cli succeeded() {
    assertThat(status).as(err).isZero();
    return this;
  }

  /** Returns the messages on standard error, without any progress that a slow machine shows. */
  public List<String> messages() {
    return err.lines().filter(line -> line.startsWith("ulysses: ")).toList();
  }

  /** Asserts exit status 2, and one line of output in all, which holds these parts. */
  public void refused(String... parts) {
    assertThat(status).as(err).isEqualTo(2);
    assertThat(out).isEmpty();
    assertThat(err).hasLineCount(1).startsWith("ulysses: ").contains(parts);
    assertThat(err).doesNotContain("Exception");
  }

  public Map<String, Object> json() {
    assertThat(out).hasLineCount(1);
    return flatten(out);
  }

  public double number(String field) {
    return (double) json().get(field);
  }

  /** Returns the ranks that have a compute event in a trace. */
  public static List<Integer> computingRanks(Path trace) throws IOException {
    Map<String, Object> fields = flatten(Files.readString(trace));
    return fields.entrySet().stream()
        .filter(field -> field.getKey().endsWith("/cat") && field.getValue().equals("compute"))
        .map(field -> (Number) fields.get(field.getKey().replace("/cat", "/pid")))
        .map(Number::intValue)
        .distinct()
        .toList();
  }

  /** Parses strict JSON into its scalars, by paths such as {@code /check/passed}. */
  public static Map<String, Object> flatten(String json) {
    var values = new LinkedHashMap<String, Object>();
    try (JsonParser parser = new JsonFactory().createParser(json)) {
      for (JsonToken token = parser.nextToken(); token != null; token = parser.nextToken()) {
        if (token.isScalarValue()) {
          values.put(
              parser.getParsingContext().pathAsPointer().toString(),
              token.isNumeric() ? (Object) parser.getDoubleValue() : parser.getText());
        }
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return values;
  }
}
