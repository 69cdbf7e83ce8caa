package io.github.ulysses4j.cli.attend;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.github.ulysses4j.cli.Cli;
import io.github.ulysses4j.cli.Tensors;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Safetensors;
import io.github.ulysses4j.memory.Tensor;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Masks as PyTorch and transformers save them give PyTorch's results, or a notice. */
class MaskFormsTest {
  private static final PyTorchCase LEFT_PADDING = PyTorchCase.named("masks-f32-left-padding");
  private static final PyTorchCase RANGES = PyTorchCase.named("masks-bf16-key-ranges-dlse");
  private static final PyTorchCase BOOL_MASK = PyTorchCase.named("masks-f32-bool-attn-mask");
  private static final PyTorchCase T5 = PyTorchCase.named("masks-f32-t5-bias");

  @TempDir Path folder;
  private Map<String, Tensor> input;
  private Map<String, Tensor> output;

  @ParameterizedTest
  @CsvSource({
    "attention_mask, BOOL, 1, 0, 3 70",
    "attention_mask, U8, 1, 0, 3 70",
    "attention_mask, BF16, 1, 0, 3 70",
    "attention_mask, F32, 0, -3.4028234e38, 3 70",
    "attention_mask, BOOL, 1, 0, 3 1 1 70",
    "key_padding_mask, BOOL, 0, 1, 3 70",
    "src_key_padding_mask, I32, 0, 1, 3 70",
    "key_padding_mask, BF16, 0, -10000, 3 70",
    "attn_mask, I64, 1, 0, 3 1 1 70",
    "attn_mask, F16, 0, -Infinity, 3 1 1 70",
    "attn_mask, F64, 0, -Infinity, 3 1 1 70"
  })
  void everyFormOfPaddingHidesItsNaN(
      String name, DType dtype, float real, float padding, String shape) throws IOException {
    input = Tensors.read(LEFT_PADDING.input());
    long[] sizes = Arrays.stream(shape.split(" ")).mapToLong(Long::parseLong).toArray();
    input.put(name, recoded(input.remove("attention_mask"), dtype, real, padding).reshape(sizes));
    assertThat(attend("--causal --strategy ring --ranks 2").messages()).isEmpty();
    LEFT_PADDING.assertMatches(output);
  }

  @Test
  void combinesPaddingThatIsSpreadOverThreeMasks() throws IOException {
    input = Tensors.read(LEFT_PADDING.input());
    Tensor whole = input.get("attention_mask");
    input.put("attention_mask", onlyKeys(whole, 0, 10));
    input.put("key_padding_mask", recoded(onlyKeys(whole, 10, 20), DType.BOOL, 0, 1));
    input.put("attn_mask", onlyKeys(whole, 30, 40).reshape(3, 1, 1, 70));
    assertThat(attend("--causal --json").json())
        .containsEntry("/mask", "causal, attention_mask, key_padding_mask, attn_mask");
    LEFT_PADDING.assertMatches(output);
  }

  @Test
  void keepsTheKeyRangesWhereADenseMaskHidesAQueryWhole() throws IOException {
    input = Tensors.read(RANGES.input());
    input.get("key_ranges").select(1, 5).select(2, 1).fill(75);
    input.get("q").select(1, 5).fill(Double.NaN);
    Tensor mask = Tensors.zeros(DType.BOOL, 40, 1).fill(1);
    mask.select(0, 5).fill(0);
    input.put("attn_mask", mask);
    attend("");
    RANGES.assertMatches(output);
  }

  @ParameterizedTest
  @CsvSource({"masks-f32-t5-bias", "masks-bf16-key-ranges-dlse"})
  void theLayoutMovesNoAxisOfAMaskOrOfDlse(String name) throws IOException {
    PyTorchCase each = PyTorchCase.named(name);
    input = Tensors.read(each.input());
    List.of("q", "k", "v", "dout").forEach(it -> input.put(it, input.get(it).transpose(1, 2)));
    attend(each.arguments() + " --layout bhsd --repeat 2 --strategy usp --ring-size 2");
    List.of("out", "dq", "dk", "dv").forEach(it -> output.put(it, output.get(it).transpose(1, 2)));
    each.assertMatches(output);
  }

  @Test
  void takesAFloat64BiasUnderT5sNameAndGivesNoDbiasWithoutDout() throws IOException {
    input = Tensors.read(T5.input());
    input.put("position_bias", Tensors.as(DType.F64, input.remove("bias")));
    assertThat(attend(T5.arguments()).out()).contains("scale 1.0, bias");
    T5.assertMatches(output);
    input.remove("dout");
    attend(T5.arguments());
    assertThat(output).containsOnlyKeys("out", "lse");
  }

  @Test
  void countsOnlyTheVisiblePairs() throws IOException {
    input = Tensors.read(BOOL_MASK.input());
    long pairs = 3 * TensorScan.count(input.get("attn_mask"), value -> value != 0);
    Cli run = attend("--json");
    assertThat(run.number("/forwardGflops") * 1e9 * run.number("/forwardSeconds"))
        .isCloseTo(2.0 * (8 + 8) * (double) pairs, withinPercentage(0.01));
  }

  @Test
  void theMemoryEstimateIsEnoughForDbiasAndDlse() throws IOException {
    input = Tensors.read(T5.input());
    input.put("dlse", Tensors.zeros(DType.F16, 2, 3, 37));
    String ring = T5.arguments() + " --strategy ring --ranks 2 --memory-limit ";
    String needed = run(ring + 1).err().replaceFirst("(?s).*\\((\\d+) bytes\\).*", "$1");
    attend(ring + needed);
    T5.assertMatches(output);
  }

  @ParameterizedTest
  @CsvSource({
    "attention_mask, I64, 2, 0, 2 2, numbers above 1",
    "attn_mask, F32, 1, 0, 2 2, hide nothing",
    "attn_mask, BOOL, 1, 0, 2 1 2, '[heads, queries, keys]'",
    "attn_mask, F32, -3.4028234e38, 0, 2 2, In 4 rows of lse",
    "bias, F32, -1e9, 0, 1 1 2 2, hide with -inf"
  })
  void saysWhenAMaskMayNotDoWhatWasMeant(
      String name, DType dtype, float firstHalf, float secondHalf, String shape, String notice)
      throws IOException {
    Tensor rows = Tensors.zeros(DType.F32, 2, 2, 2, 4);
    input = new HashMap<>(Map.of("q", rows, "k", rows, "v", rows));
    long[] sizes = Arrays.stream(shape.split(" ")).mapToLong(Long::parseLong).toArray();
    input.put(
        name, Tensors.vector(dtype, firstHalf, firstHalf, secondHalf, secondHalf).reshape(sizes));
    assertThat(attend("").messages()).singleElement().asString().contains(notice);
  }

  /** Returns a mask of 1 and 0 with other values in their place. */
  private static Tensor recoded(Tensor mask, DType dtype, float real, float padding) {
    float[] values = mask.toFloatArray();
    for (int i = 0; i < values.length; i++) {
      values[i] = values[i] == 0 ? padding : real;
    }
    return Tensors.as(dtype, Tensor.wrap(values, mask.shape()));
  }

  /** Returns a padding mask that shows every key outside a span. */
  private static Tensor onlyKeys(Tensor mask, long first, long count) {
    Tensor part = Tensors.zeros(DType.BOOL, mask.shape()).fill(1);
    part.slice(1, first, count).copyFrom(mask.slice(1, first, count));
    return part;
  }

  private Cli run(String options) throws IOException {
    Path from = folder.resolve("in.safetensors");
    Safetensors.write(from, input);
    return Cli.run("attend " + options, from, "-o", folder.resolve("out.safetensors"));
  }

  private Cli attend(String options) throws IOException {
    Cli run = run(options).succeeded();
    output = Tensors.read(folder.resolve("out.safetensors"));
    return run;
  }
}
