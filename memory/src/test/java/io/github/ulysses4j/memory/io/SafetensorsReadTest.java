package io.github.ulysses4j.memory.io;

import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIOException;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.junit.jupiter.params.provider.Arguments.arguments;

import io.github.ulysses4j.memory.Safetensors;
import io.github.ulysses4j.memory.Tensor;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.condition.DisabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

class SafetensorsReadTest {
  @TempDir private Path folder;

  /** Returns a file with this header. Each ' becomes ", and each character becomes one byte. */
  private static byte[] file(String header, int dataBytes) {
    byte[] json = header.replace('\'', '"').getBytes(ISO_8859_1);
    var bytes = ByteBuffer.allocate(8 + json.length + dataBytes).order(LITTLE_ENDIAN);
    return bytes.putLong(json.length).put(json).array();
  }

  private static String entry(String name, String type, String shape, Object start, Object end) {
    return "'%s':{'dtype':'%s','shape':[%s],'data_offsets':[%s,%s]}"
        .formatted(name, type, shape, start, end);
  }

  private static String header(String... entries) {
    return "{" + String.join(",", entries) + "}";
  }

  private Path save(byte[] bytes) throws IOException {
    return Files.write(folder.resolve("in.safetensors"), bytes);
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2, 3})
  void readsTensorsAtAnyAlignmentInDataOrder(int padding) throws IOException {
    String header =
        header(
            entry("a", "F32", "", 1, 5),
            entry("none", "F16", "0,3", 1, 1),
            entry("z", "U8", "1", 0, 1));
    byte[] bytes = file(header + " ".repeat(padding), 5);
    ByteBuffer.wrap(bytes, bytes.length - 5, 5).order(LITTLE_ENDIAN).put((byte) 200).putFloat(1.5f);
    try (var file = Safetensors.open(save(bytes))) {
      assertThat(file.names()).containsExactly("z", "none", "a");
      assertThat(file.get("a").get()).isEqualTo(1.5);
      assertThat(file.get("z").toFloatArray()).containsExactly(200);
      assertThat(file.get("none").shape()).containsExactly(0, 3);
      assertThat(file.get("a").isWritable()).isFalse();
    }
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "{}",
        "{'__metadata__':null}",
        "{'a':{'new':[{}],'dtype':'U8','shape':[0],'data_offsets':[0,0]}}"
      })
  void acceptsWhatTheReferenceReaderAccepts(String header) throws IOException {
    try (var file = Safetensors.open(save(file(header, 0)))) {
      assertThat(file.metadata()).isEmpty();
    }
  }

  @ParameterizedTest
  @CsvSource({
    "F8_E4M3,4",
    "I8,4",
    "I16,8",
    "U16,8",
    "U32,16",
    "U64,32",
    "C64,32",
    "F4,2",
    "F6_E2M3,3",
    "NEW,7"
  })
  void refusesOnlyTheTensorWhoseTypeItLacks(String type, int bytes) throws IOException {
    String header = header(entry("ok", "U8", "1", 0, 1), entry("odd", type, "4", 1, 1 + bytes));
    try (var file = Safetensors.open(save(file(header, 1 + bytes)))) {
      assertThat(file.names()).containsExactly("ok", "odd");
      assertThat(file.get("ok").get(0)).isZero();
      assertThatIllegalArgumentException()
          .isThrownBy(() -> file.get("odd"))
          .withMessageContainingAll("'odd'", type, "Convert");
    }
  }

  @Test
  void aMissingNameListsTheFirstOfThosePresent() throws IOException {
    String[] entries =
        IntStream.range(0, 50)
            .mapToObj(i -> entry("t" + i, "U8", "", i, i + 1))
            .toArray(String[]::new);
    try (var file = Safetensors.open(save(file(header(entries), 50)))) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> file.get("q"))
          .withMessageContainingAll("no tensor 'q'", "'t0', 't1'", "'t11' and 38 more");
    }
  }

  @Test
  void closingClosesTensorsButUnmapsOnlyAfterTheLastLease() throws IOException {
    var file = Safetensors.open(save(file(header(entry("a", "F32", "1", 0, 4)), 4)));
    Tensor tensor = file.get("a");
    MemorySegment borrowed = tensor.segment();
    try (var lease = tensor.retain()) {
      file.close();
      file.close();
      assertThatIllegalStateException()
          .isThrownBy(() -> tensor.get(0))
          .withMessageContaining("is closed");
      assertThatIllegalStateException()
          .isThrownBy(() -> file.get("a"))
          .withMessageContaining("is closed");
      assertThat(lease.tensor().get(0)).isZero();
    }
    assertThat(borrowed.scope().isAlive()).isFalse();
  }

  @Test
  @DisabledOnOs(value = OS.WINDOWS, disabledReason = "files are not sparse by default")
  void readsTensorsPastFourGibibytes() throws IOException {
    long size = (1L << 32) + 1;
    Path path =
        save(
            file(
                header(
                    entry("big", "U8", "" + size, 0, size),
                    entry("last", "U8", "", size, size + 1)),
                0));
    try (var sparse = new RandomAccessFile(path.toFile(), "rw")) {
      sparse.seek(sparse.length() + size - 1);
      sparse.write(new byte[] {7, 9});
    }
    try (var file = Safetensors.open(path)) {
      assertThat(file.get("big").get(size - 1)).isEqualTo(7);
      assertThat(file.get("last").get()).isEqualTo(9);
    }
  }

  static Stream<Arguments> malformedFiles() {
    String a = entry("a", "F32", "2", 0, 8);
    return Stream.of(
        raw("is empty", ""),
        raw("zip archive", "PK\3\4\0\0\0\0\0\0\0\0"),
        raw(".npy", "\223NUMPY\1\0v\0{'descr'"),
        raw("git lfs pull", "version https://git-lfs.github.com/spec/v1\n"),
        raw("GGUF", "GGUF\3\0\0\0\0\0\0\0"),
        raw("web page", "<!DOCTYPE html>\n"),
        raw("JSON text", "{\n  \"metadata\": {}}"),
        raw("claims 18446744073709551615 bytes", "\377".repeat(8) + "{}"),
        raw("claims 100000001 bytes", "\1\341\365\5\0\0\0\0{}"),
        raw("header is empty", "\0".repeat(8) + "{}"),
        framed("does not start with '{'", "[]", 0),
        framed("ends before its JSON", "{'a", 0),
        framed("goes on after", "{} {}", 0),
        framed("not valid JSON", "{}\0", 0),
        framed("not valid JSON", "{\0}\0", 0),
        framed("not valid UTF-8", "{'\300\200':1}", 0),
        framed("nests deeper than 16", "{'a':{'x':" + "[".repeat(5000), 0),
        framed("Duplicate field 'a'", header(a, a), 8),
        framed("Duplicate field 'dtype'", "{'a':{'dtype':'U8','dtype':'U8'}}", 0),
        framed("must be an object that maps", "{'__metadata__':[]}", 0),
        framed("key 'k' must be a string", "{'__metadata__':{'k':1}}", 0),
        framed("'a?b' must be an object", "{'a\\nb':1}", 0),
        framed("x...' must be an object", "{'" + "x".repeat(60_000) + "':1}", 0),
        framed("has no dtype", "{'a':{}}", 0),
        framed("has no shape", "{'a':{'dtype':'U8'}}", 0),
        framed("has no data_offsets", "{'a':{'dtype':'U8','shape':[]}}", 0),
        framed("a string as its dtype", "{'a':{'dtype':4}}", 0),
        framed("an array as its shape", "{'a':{'shape':4}}", 0),
        tensor("'-1' in its shape", "U8", "-1", 0, 1),
        tensor("'1.0' in its shape", "U8", "1.0", 0, 1),
        tensor("'-1' in its data_offsets", "U8", "1", -1, 0),
        tensor("whole numbers", "U8", "1", 0, "9223372036854775808"),
        tensor("more than 2 numbers", "U8", "1", 0, "1,2"),
        tensor("more than 64 numbers", "U8", "1,".repeat(64) + "1", 0, 1),
        tensor("data_offsets [1, 0]", "NEW", "1", 1, 0),
        tensor("overflows", "U8", "4294967296,4294967296", 0, 0),
        tensor("takes 4 bytes, but its data_offsets span 1", "F32", "1", 0, 1),
        tensor("takes 2 bytes", "I16", "1", 0, 1),
        tensor("whole number of bytes", "F4", "3", 0, 1),
        tensor("gap from byte 0", "U8", "1", 1, 2),
        framed("gap from byte 8", header(a, entry("b", "U8", "1", 9, 10)), 10),
        framed("overlaps 'a'", header(a, entry("b", "U8", "2", 7, 9)), 9),
        framed("3 trailing bytes", header(a), 11));
  }

  private static Arguments raw(String problem, String bytes) {
    return arguments(problem, bytes.getBytes(ISO_8859_1));
  }

  private static Arguments framed(String problem, String header, int dataBytes) {
    return arguments(problem, file(header, dataBytes));
  }

  private static Arguments tensor(
      String problem, String type, String shape, Object start, Object end) {
    return framed(problem, header(entry("a", type, shape, start, end)), 1);
  }

  @ParameterizedTest(name = "{0}")
  @MethodSource("malformedFiles")
  void refusesAMalformedFileInOneLine(String problem, byte[] bytes) throws IOException {
    assertRefused(save(bytes), problem);
  }

  @Test
  void callsEveryShortenedFileTruncated() throws IOException {
    byte[] whole = file(header(entry("a", "F32", "2", 0, 8)), 8);
    for (int length = 1; length < whole.length; length++) {
      assertRefused(save(Arrays.copyOf(whole, length)), "is truncated");
    }
  }

  @Test
  void aDamagedHeaderOpensOrGivesAnIoException() throws IOException {
    byte[] whole = file(header("'__metadata__':{'k':'v'}", entry("a", "F32", "2,1", 0, 8)), 8);
    byte[] damage = "{}[]\",:-.e09\\ \n\0\377".getBytes(ISO_8859_1);
    var random = new Random(1);
    for (int round = 0; round < 2000; round++) {
      byte[] bytes = whole.clone();
      bytes[random.nextInt(bytes.length)] = damage[random.nextInt(damage.length)];
      try {
        new SafetensorsParser(Path.of("damaged"), MemorySegment.ofArray(bytes)).parse();
      } catch (IOException e) {
        assertThat(e.getMessage()).startsWith("Cannot read damaged: ").hasLineCount(1);
      }
    }
  }

  @Test
  void refusesADirectoryAndAMissingFile() {
    assertRefused(folder, "is a directory");
    assertRefused(folder.resolve("absent"), "no such file");
  }

  @Test
  @DisabledOnOs(OS.WINDOWS)
  @Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
  void refusesAPipeWithoutWaitingForItsWriter() throws Exception {
    Path pipe = folder.resolve("pipe");
    assertThat(new ProcessBuilder("mkfifo", pipe.toString()).start().waitFor()).isZero();
    assertRefused(pipe, "pipe or a device, which cannot be mapped");
  }

  private static void assertRefused(Path path, String problem) {
    assertThatIOException()
        .isThrownBy(() -> Safetensors.open(path))
        .withMessageContainingAll(path.toString(), problem)
        .withMessageMatching(".{1,500}\\. [A-Z].+\\."); // one line, ending in a sentence of advice
  }
}
