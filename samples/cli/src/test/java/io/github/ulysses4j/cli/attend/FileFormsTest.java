package io.github.ulysses4j.cli.attend;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.cli.Cli;
import io.github.ulysses4j.cli.Tensors;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Safetensors;
import io.github.ulysses4j.memory.Tensor;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Files as people save them give the results of the plain file. */
class FileFormsTest {
  private static final PyTorchCase EVERYTHING = PyTorchCase.named("f32-everything");
  private static final List<String> ROWS = List.of("q", "k", "v", "dout");

  @TempDir Path folder;
  private Map<String, Tensor> input;
  private Map<String, Tensor> output;

  @BeforeEach
  void readInput() throws IOException {
    input = Tensors.read(EVERYTHING.input());
  }

  @ParameterizedTest
  @ValueSource(strings = {"Q K V dO", "query key value grad_output", "Query KEY Value Grad_Out"})
  void findsTensorsByTheirUsualNamesInAnyCase(String names) throws IOException {
    List<String> aliases = List.of(names.split(" "));
    for (int i = 0; i < ROWS.size(); i++) {
      input.put(aliases.get(i), input.remove(ROWS.get(i)));
    }
    assertThat(attend("").messages()).isEmpty();
    EVERYTHING.assertMatches(output);
  }

  @ParameterizedTest
  @CsvSource({"bhsd, true", "bhsd, false", "bshd, false"})
  void writesTheOutputInTheInputsLayout(String order, boolean hasBatch) throws IOException {
    UnaryOperator<Tensor> swap = rows -> order.equals("bhsd") ? rows.transpose(1, 2) : rows;
    for (String name : ROWS) {
      Tensor swapped = swap.apply(input.get(name));
      input.put(name, hasBatch ? swapped : swapped.select(0, 0));
    }
    attend("--layout " + order);
    output.replaceAll((name, t) -> hasBatch || name.equals("dsinks") ? t : t.unsqueeze(0));
    output.replaceAll((_, t) -> t.axes() == 4 ? swap.apply(t) : t);
    EVERYTHING.assertMatches(output);
  }

  @Test
  void computesFloat64InF32AndSaysSo() throws IOException {
    input.replaceAll((_, t) -> t.dtype() == DType.F32 ? Tensors.as(DType.F64, t) : t);
    assertThat(attend("").messages()).singleElement().asString().contains("float64", "f32");
    EVERYTHING.assertMatches(output);
  }

  @ParameterizedTest
  @CsvSource({"dout, F64", "cu_seqlens, I64", "block_mask, U8", "block_mask, I64", "sinks, F64"})
  void convertsTheOtherTensors(String name, DType dtype) throws IOException {
    input.put(name, Tensors.as(dtype, input.get(name)));
    assertThat(attend("").messages()).isEmpty();
    EVERYTHING.assertMatches(output);
  }

  @Test
  void sharesABlockMaskWithNoHeadAxisAmongTheHeads() throws IOException {
    input.put("block_mask", input.get("block_mask").slice(0, 0, 1));
    attend("");
    Tensor expected = output.get("out");
    input.put("block_mask", input.get("block_mask").select(0, 0));
    attend("");
    assertThat(Tensors.largestDifference(output.get("out"), expected)).isZero();
  }

  @Test
  void mentionsExtraTensorsOnceAndBriefly() throws IOException {
    IntStream.range(0, 40).forEach(i -> input.put("extra\n" + i, Tensors.zeros(DType.I64, 2)));
    assertThat(attend("").messages())
        .singleElement()
        .asString()
        .contains("Ignoring 40 tensors", "'extra 0'", "and 35 more");
    EVERYTHING.assertMatches(output);
  }

  @Test
  void readsFlashAttentionsNamesForTheBoundaries() throws IOException {
    Tensor boundaries = input.remove("cu_seqlens");
    input.put("cu_seqlens_q", boundaries);
    input.put("cu_seqlens_k", boundaries);
    assertThat(attend("").messages()).isEmpty();
    EVERYTHING.assertMatches(output);
  }

  @ParameterizedTest
  @ValueSource(strings = {"mask", "Padding_Mask", "rel_pos_bias", "cache_seqlens", "seqused_k"})
  void refusesAMaskUnderAnUnknownName(String name) throws IOException {
    input.put(name, Tensors.zeros(DType.F32, 2, 2));
    Path file = folder.resolve("in.safetensors");
    Safetensors.write(file, input);
    Cli.run("attend " + EVERYTHING.arguments(), file).refused(name, "cannot tell how to apply");
  }

  @Test
  void takesNoGradientOrParameterForAMask() throws IOException {
    List.of("dbias", "bias_grad", "q_proj.bias", "max_seqlen_q")
        .forEach(name -> input.put(name, Tensors.zeros(DType.F32, 2)));
    assertThat(attend("").messages()).singleElement().asString().contains("Ignoring 4 tensors");
  }

  @Test
  void saysWhichResultsAreNotFinite() throws IOException {
    Path file = folder.resolve("in.safetensors");
    Tensor q = Tensors.zeros(DType.F16, 1, 5000, 1, 64);
    Tensor kv = Tensors.zeros(DType.F16, 1, 2, 1, 64);
    // Most queries see no key, which is no fault.
    Safetensors.write(file, Map.of("q", q, "k", kv, "v", kv));
    Cli fine = Cli.run("attend --causal --json --ranks 1", file).succeeded();
    assertThat(fine.json()).containsEntry("/finite", "true");
    assertThat(fine.messages()).isEmpty();

    q.set(new long[] {0, 4999, 0, 0}, Double.NaN);
    Safetensors.write(file, Map.of("q", q, "k", kv, "v", kv));
    for (int ranks : List.of(1, 3)) {
      Cli run = Cli.run("attend --causal --json", file, "--ranks", ranks).succeeded();
      assertThat(run.json()).containsEntry("/finite", "false");
      assertThat(run.messages())
          .singleElement()
          .asString()
          .contains("not finite", "64 values of out");
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"-o", "--trace"})
  void replacesNoFileOfOtherTensors(String option) throws IOException {
    Path file = Files.copy(EVERYTHING.input(), folder.resolve("qkv.safetensors"));
    Cli.run("attend --seq 8", option, file).refused("holds tensors that would be lost");
    assertThat(file).hasSameBinaryContentAs(EVERYTHING.input());
  }

  @Test
  void ignoresALooseNameAndReplacesAnEarlierOutput() throws IOException {
    attend("");
    input.put("values", Tensors.zeros(DType.F32, 2));
    assertThat(attend("").err()).contains("Ignoring 1 tensor: 'values'");
    EVERYTHING.assertMatches(output);
  }

  @Test
  void runsOnlyTheForwardPassWithoutDout() throws IOException {
    input.remove("dout");
    assertThat(attend("--json").json())
        .containsEntry("/backwardSeconds", 0.0)
        .containsEntry("/backwardGflops", 0.0)
        .containsEntry("/backwardBytesSent", 0.0)
        .containsEntry("/mask", "causal, window 29,4, packed documents, blocks of 8");
    assertThat(output).containsOnlyKeys("out", "lse");
  }

  @Test
  void repeatsLeaveTheResultsAsTheyAre() throws IOException {
    assertThat(attend("--repeat 3").out()).contains("best of 3");
    EVERYTHING.assertMatches(output);
  }

  @Test
  void warnsWhenHeadsAndTokensLookSwapped() throws IOException {
    Tensor rows = Tensors.zeros(DType.F32, 1, 2, 256, 4);
    Path file = folder.resolve("in.safetensors");
    Safetensors.write(file, Map.of("q", rows, "k", rows, "v", rows));
    assertThat(Cli.run("attend", file).succeeded().err()).contains("256 heads", "--layout bhsd");
    assertThat(Cli.run("attend --layout bshd", file).succeeded().messages()).isEmpty();
  }

  private Cli attend(String options) throws IOException {
    Path from = folder.resolve("my input.safetensors");
    Path to = folder.resolve("my output.safetensors");
    Safetensors.write(from, input, Map.of("format", "pt"));
    Cli run = Cli.run("attend " + EVERYTHING.arguments() + " " + options, from, "-o", to);
    run.succeeded();
    output = Tensors.read(to);
    return run;
  }
}
