package io.github.ulysses4j.memory.io;

import static io.github.ulysses4j.memory.DType.F32;
import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatNullPointerException;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Safetensors;
import io.github.ulysses4j.memory.Safetensors.TensorInfo;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.DisabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

class SafetensorsWriteTest {
  private static final Tensor PAIR = Tensor.wrap(new float[] {1, 2}, 2);

  @TempDir private Path folder;
  private Path path;

  @BeforeEach
  void choosePath() {
    path = folder.resolve("out.safetensors");
  }

  @Test
  void writesTheReferenceLayout() throws IOException {
    Safetensors.write(path, Map.of("a", PAIR), Map.of("k", "v"));
    String header =
        "{'__metadata__':{'k':'v'},'a':{'dtype':'F32','shape':[2],'data_offsets':[0,8]}} ";
    var expected = ByteBuffer.allocate(96).order(LITTLE_ENDIAN).putLong(80);
    expected.put(header.replace('\'', '"').getBytes(UTF_8)).putFloat(1).putFloat(2);
    assertThat(path).hasBinaryContent(expected.array());
  }

  @Test
  void writesEveryTypeAlignedWithWiderTypesFirst() throws IOException {
    Map<String, Tensor> tensors = new HashMap<>();
    try (var arena = TensorArena.on(Device.cpu())) {
      for (DType dtype : DType.values()) {
        tensors.put(dtype.name(), arena.allocate(dtype, 3).fill(1));
      }
      Safetensors.write(path, tensors);
    }
    try (var file = Safetensors.open(path)) {
      assertThat(file.names())
          .containsExactly("F64", "I64", "F32", "I32", "BF16", "F16", "BOOL", "U8");
      for (DType dtype : DType.values()) {
        Tensor tensor = file.get(dtype.name());
        assertThat(tensor.dtype()).isEqualTo(dtype);
        assertThat(tensor.toFloatArray()).containsExactly(1, 1, 1);
        assertThat(tensor.segment().address() % dtype.byteSize()).isZero();
      }
    }
  }

  @Test
  void keepsScalarsEmptyTensorsAndAnyText() throws IOException {
    String text = "\"\\\n\0 é 😀";
    Safetensors.write(
        path, Map.of(text, PAIR.select(0, 1), "", PAIR.slice(0, 2, 0)), Map.of(text, text));
    try (var file = Safetensors.open(path)) {
      assertThat(file.get(text).get()).isEqualTo(2);
      assertThat(file.get("").shape()).containsExactly(0);
      assertThat(file.metadata()).isEqualTo(Map.of(text, text));
    }
  }

  @Test
  void writesAFileWithNoTensors() throws IOException {
    Safetensors.write(path, Map.of());
    try (var file = Safetensors.open(path)) {
      assertThat(file.names()).isEmpty();
    }
  }

  @Test
  void writesStridedTensorsLargerThanTheStagingBuffer() throws IOException {
    int length = (int) (SafetensorsWriter.STAGING_BYTES / Float.BYTES) + 5;
    float[] values = new float[2 * length];
    for (int i = 0; i < values.length; i++) {
      values[i] = i;
    }
    Map<String, Tensor> tensors =
        Map.of(
            "long rows", Tensor.wrap(values, length, 2).transpose(0, 1),
            "short rows", Tensor.wrap(values, 2, length).transpose(0, 1));
    Safetensors.write(path, tensors);
    try (var file = Safetensors.open(path)) {
      tensors.forEach(
          (name, tensor) ->
              assertThat(Arrays.mismatch(file.get(name).toFloatArray(), tensor.toFloatArray()))
                  .as(name)
                  .isEqualTo(-1));
    }
  }

  @Test
  void asksASourceForEveryElementOnceInSmallPieces() throws IOException {
    int length = (int) (SafetensorsWriter.STAGING_BYTES / Float.BYTES) + 5;
    float[] values = new float[2 * length];
    for (int i = 0; i < values.length; i++) {
      values[i] = i;
    }
    Tensor whole = Tensor.wrap(values, 2, length);
    var asked = new ArrayList<Long>();
    Safetensors.write(
        path,
        Map.of("a", TensorInfo.of(F32, 2, length)),
        Map.of(),
        (_, start, piece) -> {
          asked.add(piece.elementCount());
          piece.copyFrom(whole.slice(0, start[0], 1).slice(1, start[1], piece.size(1)));
        });
    assertThat(asked).containsExactly(length - 5L, 5L, length - 5L, 5L);
    try (var file = Safetensors.open(path)) {
      assertThat(Arrays.mismatch(file.get("a").toFloatArray(), values)).isEqualTo(-1);
    }
  }

  @Test
  void aSourceThatThrowsLeavesNoFile() {
    var failure = new IllegalStateException("lost");
    Safetensors.Source lost =
        (_, _, _) -> {
          throw failure;
        };
    assertThatIllegalStateException()
        .isThrownBy(
            () -> Safetensors.write(path, Map.of("a", TensorInfo.of(F32, 2)), Map.of(), lost))
        .isSameAs(failure);
    assertThat(folder).isEmptyDirectory();
  }

  @Test
  @DisabledOnOs(value = OS.WINDOWS, disabledReason = "a mapped file cannot be replaced")
  void writesOverTheFileThatItsTensorsComeFrom() throws IOException {
    Safetensors.write(path, Map.of("a", PAIR));
    try (var old = Safetensors.open(path)) {
      Safetensors.write(path, Map.of("b", old.get("a").slice(0, 1, 1)));
      assertThat(old.get("a").toFloatArray()).containsExactly(1, 2);
    }
    try (var file = Safetensors.open(path)) {
      assertThat(file.get("b").toFloatArray()).containsExactly(2);
    }
  }

  @Test
  @SuppressWarnings("NullAway") // passes a null on purpose
  void refusesBadInputWithoutMakingAFileOrHoldingMemory() {
    try (var device = Device.openCpu();
        var arena = TensorArena.on(device)) {
      Tensor tensor = arena.allocate(F32, 1);
      assertThatIllegalArgumentException()
          .isThrownBy(() -> Safetensors.write(path, Map.of("__metadata__", tensor)))
          .withMessageContaining("reserves that name");
      assertThatIllegalArgumentException()
          .isThrownBy(() -> Safetensors.write(path, Map.of("a", tensor), Map.of("k", "\ud800")))
          .withMessageContaining("half a surrogate pair");
      assertThatIllegalArgumentException()
          .isThrownBy(() -> TensorInfo.of(F32, 1L << 32, 1L << 32))
          .withMessageContaining("more bytes than a long");
      assertThatNullPointerException()
          .isThrownBy(() -> TensorInfo.of(null, 1))
          .withMessage("dtype");
      var missing = Collections.<String, TensorInfo>singletonMap("a", null);
      assertThatNullPointerException()
          .isThrownBy(() -> Safetensors.write(path, missing, Map.of(), (_, _, _) -> {}))
          .withMessage("Tensor 'a' is null.");
      arena.release(tensor);
      assertThatIllegalStateException()
          .isThrownBy(() -> Safetensors.write(path, Map.of("a", tensor)))
          .withMessageContaining("is closed");
      assertThat(device.memory().liveBytes()).isZero();
    }
    assertThat(folder).isEmptyDirectory();
  }
}
