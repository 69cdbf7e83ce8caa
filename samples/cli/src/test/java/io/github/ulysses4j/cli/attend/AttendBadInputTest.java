package io.github.ulysses4j.cli.attend;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.cli.Cli;
import io.github.ulysses4j.cli.Tensors;
import io.github.ulysses4j.cli.console.SystemInfo;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Safetensors;
import io.github.ulysses4j.memory.Tensor;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Bad input gets one message and exit status 2, and leaves an existing output as it was. */
class AttendBadInputTest {
  private static final String EARLIER = "an earlier result";

  @TempDir Path folder;
  private Path input;
  private Path output;
  private final Map<String, Tensor> tensors = new HashMap<>();

  @BeforeEach
  void writeFiles() throws IOException {
    input = folder.resolve("in.safetensors");
    output = Files.writeString(folder.resolve("out.safetensors"), EARLIER);
    List.of("q", "k", "v").forEach(name -> tensors.put(name, Tensors.zeros(DType.F32, 1, 8, 2, 4)));
    Safetensors.write(input, tensors);
  }

  @AfterEach
  void outputIsUntouched() {
    assertThat(output).hasContent(EARLIER);
    assertThat(folder.toFile().list()).noneMatch(name -> name.endsWith(".tmp"));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '"',
      textBlock =
          """
          --casual                   | Did you mean --causal
          --seq 0                    | '0' is not a positive whole number
          --seq 1.5                  | '1.5' is not a positive whole number
          --seq -4                   | '-4' is not a positive whole number
          --seq 99999999999T         | is too large
          --heads 2G                 | is too large
          --kv-heads 3               | --kv-heads is 3, but it must divide the 8 query heads
          --dim 577                  | --dim: A head has dim 577
          --dtype f64                | Give one of f32, bf16, f16
          --layout sbhd              | Give one of bshd, bhsd
          --strategy tree            | Give one of ulysses, ring
          --ring-size 2              | --ring-size:
          --strategy usp --ring-size 3 | --ring-size:
          --strategy ring --head-groups 2 | --head-groups:
          --strategy colai --softcap 2 | takes only the causal mask
          --strategy colai --device cuda | colai runs only on the CPU
          --strategy colai --seq 1M  | of memory
          --device tpu               | Give one of auto, cpu, cuda
          --ranks 0                  | '0' is not a positive whole number
          --ranks 2K                 | --ranks: ranks is 2048
          --threads 5000             | the most is 4096
          --timeout 0                | is not a positive time
          --repeat 0                 | '0' is not a positive whole number
          --window 5                 | '5' is not LEFT,RIGHT
          --window -2,0              | '-2,0' is not LEFT,RIGHT
          --scale NaN                | is not a finite number
          --scale 1e99               | must be a finite f32
          --softcap -1               | The softcap is -1.0
          --dropout 1                | The dropout is 1.0
          --block-size 8             | random tensors have no block_mask
          --memory-limit lots        | 'lots' is not a positive size
          --memory-limit 1.5M        | but --memory-limit is 1.50 MiB
          --seq 1G                   | TiB of memory on 4 ranks
          --batch 1G --strategy ring | of memory
          --heads 1G --seq 64        | of memory
          --batch 1T --seq 1T        | for its inputs alone
          """)
  void refusesOptions(String options, String message) {
    Cli.run("attend " + options, "-o", output).refused(message);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '"',
      textBlock =
          """
          Query        | F32  | 1 8 2 4 |                  | is ambiguous: 'Query', 'q'
          q            | F32  | 8 4     |                  | q is f32[8, 4], but it must have 4 axes
          q            | I32  | 1 8 2 4 |                  | Save it as floating-point
          q            | F32  | 1 0 2 4 |                  | which is empty
          q            | F32  | 1 8 3 4 |                  | 2 KV heads must divide the 3 query heads
          k            | F32  | 8 2 4   |                  | Give all or none a batch axis
          k            | BF16 | 1 8 2 4 |                  | q is f32, k is bf16 and v is f32
          k            | F32  | 2 8 2 4 |                  | the same batch size
          k            | F32  | 1 8 2 5 |                  | q and k must have the same dim
          v            | F32  | 1 7 2 4 |                  | k and v must have the same seq and heads
          v            | F32  | 1 8 2 600 |                | A head has dim 600
          dout         | F32  | 1 8 2 5 |                  | the output's shape, [1, 8, 2, 4]
          cu_seqlens   | F32  | 3       |                  | must be int32 or int64
          cu_seqlens   | I64  | 3       |                  | ends at 0, but q has 8 tokens
          cu_seqlens   | I64  | 0       |                  | the first must be 0
          alibi_slopes | F32  | 3       |                  | must be floating-point [2]
          sinks        | I32  | 2       |                  | must be floating-point [2]
          block_mask   | BOOL | 1 2 2   |                  | with --block-size
          block_mask   | BOOL | 1 2 2   | --block-size 2   | need [2 or 1, 4, 4]
          block_mask   | F32  | 1 2 2   | --block-size 4   | must be bool or integers
          attention_mask | I64 | 1 7    |                  | Axis 1 of attention_mask i64[1, 7] has size 7, but k has 8
          attention_mask | I64 | 3 8    |                  | Axis 0 of attention_mask i64[3, 8] has size 3, but k has 1
          attention_mask | I64 | 1 8 8  |                  | must be [batch, keys], here [1, 8]
          attention_mask | F32 | 1 8    |                  | all 0, which hides every key
          attention_mask | BOOL | 1 1 8 9 |                | Axis 3 of attention_mask
          key_padding_mask | BOOL | 8 1 |                  | Axis 1 of key_padding_mask
          key_padding_mask | BOOL | 1 8 | --strategy colai | takes only the causal mask
          key_ranges   | F32  | 1 8 1 2 |                  | key_ranges: The key ranges are f32
          key_ranges   | I32  | 1 8 3 2 |                  | [batch or 1, queries, 1 or 2, 2]
          key_ranges   | I32  | 1 7 1 2 | --strategy auto  | Axis 1 of the key ranges has 7 queries
          key_ranges   | I32  | 2 8 1 2 |                  | Axis 0 of the key ranges has 2 rows
          attn_mask    | BOOL | 8 7     |                  | Axis 1 of attn_mask bool[8, 7] has size 7, but the number of keys is 8
          attn_mask    | F32  | 3 8 8   | --strategy auto  | the number of heads is 2
          attn_mask    | BOOL | 1 1 1 8 8 |                | must broadcast to
          bias         | F32  | 2 8 8   |                  | with the four axes
          bias         | BOOL | 1 2 8 8 |                  | Give a bool mask as attn_mask
          bias         | F32  | 1 8 2 8 |                  | Axis 1 of bias
          dlse         | F32  | 1 2 8   |                  | no backward pass without a dout
          extra        | F32  | 1       | --block-size 4   | the file has no block_mask
          extra        | F32  | 1       | --seq 8 --dim 4  | --seq, --dim cannot go with an INPUT
          extra        | F32  | 1       | --memory-limit 9 | but --memory-limit is 9 B
          """)
  void refusesTensors(String name, DType dtype, String shape, String options, String message)
      throws IOException {
    tensors.put(name, Tensors.zeros(dtype, sizes(shape)));
    attend(options == null ? "" : options).refused(message);
  }

  @Test
  void namesAMissingTensorAndThoseThatAreThere() throws IOException {
    tensors.put("w", tensors.remove("v"));
    attend("").refused("has no tensor v", "'w'", "v or value");
  }

  @Test
  void suggestsTheLayoutInWhichTheShapesFit() throws IOException {
    tensors.put("q", Tensors.zeros(DType.F32, 1, 8, 3, 4));
    attend("").refused("would fit as [batch, heads, seq, dim]", "--layout bhsd");
  }

  @Test
  void refusesDocumentLengthsInPlaceOfBoundaries() throws IOException {
    tensors.put("cu_seqlens", Tensors.vector(DType.I64, 0, 5, 3));
    attend("").refused("cu_seqlens", "running totals");
  }

  @Test
  void refusesKeyBoundariesThatDoNotFit() throws IOException {
    tensors.put("cu_seqlens_q", Tensors.vector(DType.I32, 0, 3, 8));
    tensors.put("cu_seqlens_k", Tensors.vector(DType.I32, 0, 4, 7));
    attend("").refused("cu_seqlens_k ends at 7, but k has 8 tokens");
    tensors.put("cu_seqlens_k", Tensors.vector(DType.I32, 0, 8));
    attend("").refused("3 query boundaries and 2 key boundaries");
    tensors.put("cu_seqlens", Tensors.vector(DType.I32, 0, 8));
    attend("").refused("is ambiguous", "'cu_seqlens_q'");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          key_ranges       | I32 | 1 8 2 2 | 9      | hold 9 at [0, 7, 1, 1]
          key_ranges       | I64 | 1 8 1 2 | -1     | hold -1 at [0, 7, 0, 1]
          attention_mask   | I32 | 1 8     | -10000 | holds -10000 at [0, 7]
          attention_mask   | F32 | 1 8     | 0.5    | holds 0.5 at [0, 7]
          attention_mask   | F32 | 1 8     | -2     | holds -2.0 at [0, 7]
          key_padding_mask | F32 | 1 8     | 1      | holds 1.0 at [0, 7]
          key_padding_mask | F16 | 8       | NaN    | holds NaN at [7]
          attn_mask        | I64 | 2 8 8   | -1     | holds -1 at [1, 7, 7]
          """)
  void refusesAValueWithItsIndex(
      String name, DType dtype, String shape, double last, String message) throws IOException {
    long[] sizes = sizes(shape);
    Tensor mask = Tensors.zeros(dtype, sizes);
    mask.set(Arrays.stream(sizes).map(size -> size - 1).toArray(), last);
    tensors.put(name, mask);
    attend("").refused(name, message);
  }

  @ParameterizedTest
  @CsvSource({"3 8, name it attention_mask", "3 8 8, add an axis", "6 8 8, MultiheadAttention"})
  void recognizesAnotherLibrarysAttnMask(String shape, String advice) throws IOException {
    tensors.replaceAll((_, _) -> Tensors.zeros(DType.F32, 3, 8, 2, 4));
    tensors.put("attn_mask", Tensors.zeros(DType.BOOL, sizes(shape)));
    attend("").refused("Axis 0 of attn_mask", advice);
  }

  @Test
  void refusesADlseOfAnotherShapeOrForColai() throws IOException {
    tensors.put("dout", Tensors.zeros(DType.F32, 1, 8, 2, 4));
    tensors.put("dlse", Tensors.zeros(DType.F32, 1, 8, 2));
    attend("").refused("dlse is f32[1, 8, 2]", "here [1, 2, 8]");
    tensors.put("dlse", Tensors.zeros(DType.F32, 1, 2, 8));
    attend("--strategy colai").refused("colai", "dlse");
  }

  @Test
  void refusesDocumentsInABatch() throws IOException {
    tensors.replaceAll((_, _) -> Tensors.zeros(DType.F32, 2, 8, 2, 4));
    tensors.put("cu_seqlens", Tensors.vector(DType.I32, 0, 8));
    attend("").refused("The batch is 2, but cu_seqlens needs a batch of 1");
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 5, 40, 900})
  void refusesATruncatedFile(int length) throws IOException {
    Files.write(input, Arrays.copyOf(Files.readAllBytes(input), length));
    Cli.run("attend", input, "-o", output).refused("Cannot read " + input);
  }

  @Test
  void refusesAnInputThatIsNoFile() {
    Cli.run("attend", folder.resolve("absent"), "-o", output).refused("absent", "no such file");
    Cli.run("attend", folder, "-o", output).refused("it is a directory");
  }

  @Test
  void refusesAnOutputThatCannotBeWritten() throws IOException {
    Path nowhere = folder.resolve("absent/out");
    Cli.run("attend", input, "-o", nowhere).refused("absent does not exist");
    Cli.run("attend", input, "-o", folder).refused("it is a directory");
    Cli.run("attend", input, "-o", input).refused("it is the input file");
    Cli.run("attend", input, "-o", Files.createSymbolicLink(folder.resolve("same"), input))
        .refused("it is the input file");
    Cli.run("attend", input, "-o", Files.createSymbolicLink(folder.resolve("dangling"), nowhere))
        .refused("absent does not exist");
  }

  @Test
  void refusesATraceThatCannotBeWritten() {
    Cli.run("attend", input, "--trace", folder.resolve("absent/trace")).refused("does not exist");
    Cli.run("attend", input, "--trace", input).refused("it is the input file");
    Cli.run("attend", input, "-o", output, "--trace", folder.resolve("./out.safetensors"))
        .refused("it is the output too");
  }

  @Test
  void refusesAJobThatTheMachineCannotHold() throws IOException {
    Files.createDirectory(folder.resolve("proc"));
    Files.writeString(folder.resolve("proc/meminfo"), "MemAvailable: 640 kB\n");
    var system = new SystemInfo(folder);
    Cli.run(false, system, LocalAttention::on, "attend --ranks 1 --seq 32").succeeded();
    Cli.run(false, system, LocalAttention::on, "attend --ranks 1 --seq 64", "-o", output)
        .refused("on 1 rank", "640 KiB is available");
  }

  private static long[] sizes(String shape) {
    return Arrays.stream(shape.split(" ")).mapToLong(Long::parseLong).toArray();
  }

  private Cli attend(String options) throws IOException {
    Safetensors.write(input, tensors);
    return Cli.run("attend " + options, input, "-o", output);
  }
}
