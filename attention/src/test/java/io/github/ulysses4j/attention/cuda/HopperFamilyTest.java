package io.github.ulysses4j.attention.cuda;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;

class HopperFamilyTest {
  @Test
  void theDispatcherKnowsExactlyTheFamiliesOfTheTable() throws IOException {
    String table =
        Files.readString(Path.of("../native/src/main/cuda/attention/hopper/tile_shapes.def"));
    List<String> rows =
        Pattern.compile("(?m)^[A-Z]+\\( *(\\w+),")
            .matcher(table)
            .results()
            .map(row -> row.group(1))
            .toList();
    assertThat(HopperLaunchCounts.families().stream().map(HopperFamily::toString))
        .hasSameElementsAs(rows);
  }
}
