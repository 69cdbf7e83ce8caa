package io.github.ulysses4j.cli.console;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import org.junit.jupiter.api.Test;

class JsonOutputTest {
  @Test
  void keepsTheOrderAndNullsAndWritesOnlyFiniteNumbersInAscii() {
    var json = JsonOutput.object();
    json.put("z", Double.NaN);
    json.put("b", List.of(1 / 0.0, 2, 2.0, 1e-9));
    json.put("a", null);
    json.put("text", "ça");

    assertThat(JsonOutput.format(json))
        .isEqualTo("{\"z\":null,\"b\":[null,2,2.0,1.0E-9],\"a\":null,\"text\":\"\\u00E7a\"}");
  }
}
