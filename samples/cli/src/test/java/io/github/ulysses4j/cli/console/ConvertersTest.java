package io.github.ulysses4j.cli.console;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.cli.Cli;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ConvertersTest {
  @ParameterizedTest
  @CsvSource({"64, 64", "2k, 2048", "3MiB, 3145728", "1.5G, 1610612736", "1tb, 1099511627776"})
  void sizesCountInPowersOf1024(String text, long value) {
    assertThat(new Converters.Bytes().convert(text)).isEqualTo(value);
    assertThat(Converters.count(text, 1)).isEqualTo(value);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '"',
      textBlock =
          """
          train --zero x        | 'x' is not an int
          train --seed 1K       | '1K' is not a long
          train --schedule fast | Give one of constant, cosine
          eval --task %s        | '%s' is not available. Give one of needle, multikey, variables, qa, loss
          plan --model 100%     | --model is '100%', which is no file
          attend 100%d.missing  | 100%d.missing: no such file
          """)
  void aRefusalQuotesTheValueAsItWasGiven(String arguments, String message) {
    Cli.run(arguments).refused(message);
  }
}
