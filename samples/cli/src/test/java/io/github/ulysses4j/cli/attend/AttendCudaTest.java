package io.github.ulysses4j.cli.attend;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.cli.Cli;
import io.github.ulysses4j.cli.Main;
import io.github.ulysses4j.cli.OtherJvm;
import io.github.ulysses4j.cli.Tensors;
import io.github.ulysses4j.cli.console.SystemInfo;
import io.github.ulysses4j.cli.ranks.MemoryCheck;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Safetensors;
import io.github.ulysses4j.memory.Tensor;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class AttendCudaTest {
  private static final String SMALL = " --seq 70 --heads 2 --dtype bf16 --causal --json";

  @TempDir Path folder;

  @Test
  void cudaWithoutAGpuIsRefusedAndAutoUsesTheCpu() throws Exception {
    OtherJvm jvm = new OtherJvm(folder).withoutGpus();
    jvm.run(Main.class, "attend --device cuda" + SMALL).refused("--device is cuda", "--device cpu");
    Cli auto = jvm.run(Main.class, "attend" + SMALL).succeeded();
    assertThat(auto.json()).containsEntry("/device", "cpu").containsEntry("/ranks", 4.0);
    assertThat(auto.messages()).isEmpty();
  }

  @Test
  @NeedsGpu(devices = 2, nccl = true)
  void autoPutsARankOnEachGpuOverNccl() {
    Map<String, Object> report = Cli.run("attend --device auto" + SMALL).succeeded().json();
    assertThat(report)
        .containsEntry("/device", "cuda")
        .containsEntry("/transport", "nccl")
        .containsEntry("/ranks", (double) CudaDevice.count())
        .containsEntry("/check/passed", "true");
    assertThat(report.get("/kernel")).asString().startsWith("cuda");
  }

  @Test
  @NeedsGpu(nccl = true, emulator = true)
  void processesWithTheirOwnHostIdsShareAGpuOverNccl() throws Exception {
    try (var threads = Executors.newCachedThreadPool()) {
      Future<Cli> peer = threads.submit(() -> attendOnASharedGpu(1));
      assertThat(attendOnASharedGpu(0).succeeded().json())
          .containsEntry("/transport", "nccl")
          .containsEntry("/processes", 2.0)
          .containsEntry("/check/passed", "true");
      assertThat(peer.get().status()).isZero();
    }
  }

  @Test
  @NeedsGpu
  void aGpuComputesInBf16UnlessToldOtherwise() {
    String attend = "attend --seq 16 --heads 1 --ranks 1 --json --device ";
    assertThat(Cli.run(attend + "cuda").json()).containsEntry("/dtype", "bf16");
    assertThat(Cli.run(attend + "cuda --dtype f32").json()).containsEntry("/dtype", "f32");
    assertThat(Cli.run(attend + "cpu").json()).containsEntry("/dtype", "f32");
    String compare =
        "compare --device cuda --ranks 1 --lengths 16 --heads 1 --strategies ulysses --repeat 1"
            + " --warm-up 0 --no-predictions --json -o";
    assertThat(Cli.run(compare, folder).json().get("/points/0/workload"))
        .asString()
        .contains("bf16");
  }

  @Test
  @NeedsGpu
  void aBadKernelSettingIsBadInput() {
    System.setProperty("ulysses4j.cuda.tiling", "9");
    try {
      Cli.run("attend --device cuda --ranks 1" + SMALL).refused("ulysses4j.cuda.tiling is '9'");
    } finally {
      System.clearProperty("ulysses4j.cuda.tiling");
    }
  }

  @Test
  @NeedsGpu
  void moreRanksThanGpusShareThem() {
    Cli run = Cli.run("attend --device cuda --batch 2" + SMALL, "--ranks", CudaDevice.count() + 1);
    assertThat(run.succeeded().json())
        .containsEntry("/transport", "threads")
        .containsEntry("/check/passed", "true");
    assertThat(run.number("/forwardBytesSent")).isPositive();
  }

  @ParameterizedTest
  @CsvSource({
    "bf16-sinks-window, ring, 2",
    "f32-seq3, ulysses, 4",
    "f16-batch2-d96, ulysses, 1",
    "masks-f32-t5-bias, ulysses, 2",
    "masks-bf16-key-ranges-dlse, ring, 2"
  })
  @NeedsGpu
  void writesPyTorchsResults(String name, String strategy, int ranks) throws IOException {
    PyTorchCase each = PyTorchCase.named(name);
    Path output = folder.resolve("out.safetensors");
    String command = "attend --device cuda " + each.arguments();
    Cli run =
        Cli.run(command, each.input(), "-o", output, "--strategy", strategy, "--ranks", ranks);
    assertThat(run.succeeded().out()).contains("Device", "GPU");
    each.assertMatches(Tensors.read(output));
  }

  @Test
  @NeedsGpu
  void uploadsInputsThatOutgrowTheHostBuffer() throws IOException {
    int dim = 64;
    int keys = (int) (MemoryCheck.UPLOAD_BYTES / (2L * dim * Float.BYTES)) + 2;
    float[] values = new float[2 * keys * dim];
    for (int i = 0; i < values.length; i++) {
      values[i] = Math.floorDiv(i, dim); // the token's index, counted through both batch rows
    }
    Tensor v = Tensor.wrap(values, 2, keys, 1, dim);
    Path input = folder.resolve("in.safetensors");
    Path output = folder.resolve("out.safetensors");
    Safetensors.write(input, Map.of("q", Tensors.zeros(DType.F32, 2, 1, 1, dim), "k", v, "v", v));

    // The one query averages the last four values, two from each side of the buffer's end.
    Cli.run("attend --device cuda --ranks 1 --window 3,0", input, "-o", output).succeeded();
    Tensor out = Objects.requireNonNull(Tensors.read(output).get("out"));
    assertThat(out.select(3, 0).toFloatArray()).containsExactly(keys - 2.5f, 2 * keys - 2.5f);
  }

  @Test
  @NeedsGpu
  void deterministicRunsWriteTheSameBytes() throws IOException {
    String command =
        "attend --device cuda --ranks 1 --deterministic --seq 200 --heads 1 --dtype bf16 --json";
    Path first = folder.resolve("first.safetensors");
    Path second = folder.resolve("second.safetensors");
    assertThat(Cli.run(command, "-o", first).succeeded().json())
        .containsEntry("/deterministic", "true");
    Cli.run(command, "-o", second).succeeded();
    assertThat(second).hasSameBinaryContentAs(first);
  }

  @Test
  @NeedsGpu
  void theFloat64CheckSeesAWrongResultOnTheGpu() {
    Cli run =
        Cli.run(
            false,
            new SystemInfo(Path.of("/")),
            (device, _) -> AlteredKernel.scaling(device, "dv", 2),
            "attend --device cuda --ranks 1" + SMALL);
    assertThat(run.status()).isEqualTo(1);
    assertThat(run.messages()).singleElement().asString().contains("float64 failed: dv");
  }

  @Test
  @NeedsGpu
  void refusesAJobThatTheGpuCannotHold() {
    Cli.run("attend --device cuda --ranks 1 --seq 512M").refused("on GPU", "is free there");
  }

  @Test
  @NeedsGpu
  void refusesAnUploadThatTheHostCannotHold() throws IOException {
    Files.writeString(
        Files.createDirectory(folder.resolve("proc")).resolve("meminfo"), "MemAvailable: 32 kB\n");
    Cli.run(
            false,
            new SystemInfo(folder),
            LocalAttention::on,
            "attend --device cuda --ranks 1" + SMALL,
            "-o",
            folder.resolve("out.safetensors"))
        .refused("of host memory", "32.0 KiB is available");
  }

  private Cli attendOnASharedGpu(int rank) throws Exception {
    return new OtherJvm(Files.createDirectory(folder.resolve("rank" + rank)))
        .withVariables(
            Map.of(
                "CUDA_EMULATOR_DEVICES",
                "1",
                "NCCL_HOSTID",
                "rank-" + rank,
                "RANK",
                String.valueOf(rank),
                "LOCAL_RANK",
                String.valueOf(rank),
                "WORLD_SIZE",
                "2",
                "LOCAL_WORLD_SIZE",
                "2",
                "ULYSSES4J_RENDEZVOUS_DIR",
                folder.toString()))
        .run(Main.class, "attend --device cuda" + SMALL);
  }
}
