package io.github.ulysses4j.attention.cost;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import io.github.ulysses4j.attention.Hardware;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

class HardwareTest {
  @TempDir Path folder;

  static List<String> names() {
    return Hardware.names();
  }

  private Hardware read(String text) throws IOException {
    return Hardware.read(Files.writeString(folder.resolve("mine.txt"), text));
  }

  @ParameterizedTest
  @MethodSource("names")
  void theTextFormReadsBackAsEqualHardware(String name) throws IOException {
    Hardware hardware = Hardware.named(name).with("device.launch", 1.0 / 3);
    assertThat(read(hardware.toString())).isEqualTo(hardware).isNotEqualTo(Hardware.named(name));
  }

  @Test
  void aFileOverridesItsBaseWithAnyLineEndingsOrAByteOrderMark() throws IOException {
    Hardware mine =
        read(
            "\uFEFF# Our café's cluster\r\n\r\n\tnetwork.bandwidth=1.5 # shared\rbase = A100 \r\n");
    assertThat(mine.name()).isEqualTo("mine.txt");
    assertThat(mine.get("network.bandwidth")).isEqualTo(1.5);
    assertThat(mine.get("node.bandwidth")).isEqualTo(210);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '"',
      textBlock =
          """
          base = h100; node.bandwith = 3 | no figure 'node.bandwith'. Use one of
          base = h100; node.ranks = 2.5 | node.ranks is 2.5, but it must be a whole number
          base = h100; matmul.rate = 0 | matmul.rate is 0.0, but it must be in TFLOP/s
          base = h100; matmul.rate = NaN | matmul.rate is 'NaN', but it must be a plain number
          base = h100; matmul.rate = 1e999 | matmul.rate is Infinity
          base = h100; device.memory = 80 GB | device.memory is '80 GB'
          base = h100; base = a100 | Line 2 gives base a second time
          base = v100 | no hardware called 'v100'. Give one of a100
          {"base": "h100"} | Line 1 is
          device.memory = 80 | no value for device.bandwidth, matmul.rate
          """)
  void aBadFileIsRefusedWithItsNameAndTheReason(String lines, String message) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> read(lines.replace("; ", "\n")))
        .withMessageContainingAll("mine.txt", message);
  }

  @Test
  void aLargeFileIsRefusedUnread() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> read("#".repeat(70_000)))
        .withMessageContaining("at most 64 KiB");
  }
}
