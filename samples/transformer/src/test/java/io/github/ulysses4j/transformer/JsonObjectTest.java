package io.github.ulysses4j.transformer;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import org.junit.jupiter.api.Test;

class JsonObjectTest {
  @Test
  void readsAndWritesPythonsNumbersThatAreNotFinite() {
    var json = JsonObject.parse("a", "{\"limits\": [-Infinity, NaN, Infinity]}".getBytes(UTF_8));

    JsonObject again = JsonObject.parse("b", JsonObject.format(json.fields()));

    assertThat(again.list("limits"))
        .isEqualTo(List.of(Double.NEGATIVE_INFINITY, Double.NaN, Double.POSITIVE_INFINITY));
  }
}
