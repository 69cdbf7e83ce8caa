package io.github.ulysses4j.gpucheck.timing;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import io.github.ulysses4j.gpucheck.process.ChildJson;
import io.github.ulysses4j.gpucheck.process.ChildProcesses;
import io.github.ulysses4j.gpucheck.process.GpuMachine;
import io.github.ulysses4j.gpucheck.process.Status;
import io.github.ulysses4j.gpucheck.timing.TimingPoint.Kind;
import io.github.ulysses4j.gpucheck.workload.Feature;
import io.github.ulysses4j.gpucheck.workload.MaskKind;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Shell scripts play the timed implementations. */
class InterleavedTimerTest {
  private static final TimingPoint FORWARD =
      TimingPoint.of(Kind.FORWARD, 128, MaskKind.CAUSAL, 1024, 4, 1);
  private static final TimingPoint BACKWARD =
      TimingPoint.of(Kind.BACKWARD, 128, MaskKind.CAUSAL, 1024, 4, 1);
  private static final Duration LONG = Duration.ofMinutes(1);

  @TempDir Path logs;
  private GpuMachine machine;

  @BeforeEach
  void open() {
    machine = new GpuMachine(new ChildProcesses(logs), Map.of(), false, true, 0);
  }

  @AfterEach
  void close() {
    machine.children().close();
  }

  @Test
  void implementationsAlternateAndReportTheirMedian() throws Exception {
    TimedImplementation ours =
        ours("shipped", "echo a >>turns; " + answer("cuda-sm90", "0.001, 0.002, 0.009", 1));
    TimedImplementation peer =
        peer("cudnn", "echo b >>turns; echo noise; " + answer("cudnn", "0.003", 1.01));
    PointTimings result =
        new InterleavedTimer(List.of(ours, peer), null, _ -> LONG, false).run(FORWARD);

    assertThat(Files.readAllLines(logs.resolve("turns")))
        .containsExactly("a", "b", "a", "b", "a", "b");
    assertThat(result.secondsOf("shipped")).contains(0.002);
    assertThat(new SpeedComparison(List.of(result)).lines().getFirst())
        .startsWith(
            "shipped, times as fast as the fastest peer: from 1.50 (forward d128 causal 1K 4:1)");
  }

  @Test
  void aFaultCostsOnlyItsOwnVariantAndKernel() throws Exception {
    String faults =
        "case $line in *forward*) echo x >>faults; echo It trapped. >&2; exit 1;; esac; ";
    TimedImplementation broken = ours("broken", faults + answer("cuda-sm90", "1", 1));
    var timer =
        new InterleavedTimer(
            List.of(broken, ours("sound", answer("cuda-sm90", "2", 1))), null, _ -> LONG, false);

    assertThat(timer.run(FORWARD).of("broken").orElseThrow())
        .returns(Status.FAILED, Measurement::status)
        .returns("It ended. It trapped.", Measurement::detail);
    assertThat(timer.run(FORWARD).secondsOf("sound")).contains(2.0);
    assertThat(timer.run(FORWARD).of("broken").orElseThrow().detail()).contains("left out");
    assertThat(Files.readAllLines(logs.resolve("faults"))).hasSize(2);
    assertThat(timer.run(BACKWARD).secondsOf("broken")).contains(1.0);
  }

  @Test
  void aRequestHasTheFieldsThatThePeersRead() throws Exception {
    TimedImplementation peer = peer("flash", "echo \"$line\" >request; " + answer("flash", "1", 1));
    var point =
        TimingPoint.of(Kind.BACKWARD, 64, MaskKind.WINDOW, 16384, 4, 1)
            .withValueDim(32)
            .withFeature(Feature.SOFTCAP);
    new InterleavedTimer(List.of(peer), null, _ -> LONG, false).run(point);

    String request = Files.readString(logs.resolve("request"));
    assertThat(ChildJson.MAPPER.mapFrom(request))
        .isEqualTo(
            ChildJson.MAPPER.mapFrom(
                """
                {"kind": "backward", "checks": true, "warmSeconds": 1.5, "profiles": false, "model": "",
                 "problem": {"batch": 1, "queries": 16384, "keys": 16384, "heads": 4, "kvHeads": 1,
                             "dim": 64, "valueDim": 32, "feature": "softcap",
                             "mask": {"kind": "window", "numbers": [[4095]]}}}
                """));
    assertThat(ChildJson.MAPPER.beanFrom(TimingRequest.class, request))
        .isEqualTo(new TimingRequest(point.kind(), point.problem(false), true, 1.5, false, ""));
  }

  @Test
  void aHangIsStopped() throws Exception {
    var timer =
        new InterleavedTimer(
            List.of(ours("shipped", "sleep 601")), null, _ -> Duration.ofMillis(200), false);
    assertThat(timer.run(FORWARD).of("shipped").orElseThrow().status()).isEqualTo(Status.TIMED_OUT);
    assertThat(ProcessHandle.current().children())
        .noneMatch(child -> child.info().commandLine().orElse("").contains("sleep 601"));
  }

  @Test
  void aTimeOnTheWrongKernelsIsRejectedAndTheFallbackRunsUnderItsOwnName() throws Exception {
    TimedImplementation fellBack = ours("tiling-1", answer("cuda-sm80", "1", 1));
    TimedImplementation fallback = ours("fallback", answer("cuda-sm90", "3", 1));
    PointTimings result =
        new InterleavedTimer(List.of(fellBack), fallback, _ -> LONG, false).run(FORWARD);

    assertThat(result.secondsOf("tiling-1")).isEmpty();
    assertThat(result.of("tiling-1").orElseThrow().detail())
        .isEqualTo("It ran on cuda-sm80, and not on cuda-sm90.");
    assertThat(result.secondsOf("fallback")).contains(3.0);
  }

  @Test
  void aPeerThatIsAbsentOrComputesSomethingElseIsSkipped() throws Exception {
    var absent =
        TimedImplementation.peer(
            "flash", List.of("sh", "-c", "echo No torch >&2; exit 1"), "", machine);
    TimedImplementation other = peer("cudnn", answer("cudnn", "1", 2));
    PointTimings result =
        new InterleavedTimer(
                List.of(ours("shipped", answer("cuda-sm90", "2", 1)), absent, other),
                null,
                _ -> LONG,
                false)
            .run(FORWARD);

    assertThat(result.secondsOfFastestPeer()).isEmpty();
    assertThat(new SpeedComparison(List.of(result)).reasons())
        .containsExactly(
            "flash, SKIPPED: It ended. No torch (forward d128 causal 1K 4:1)",
            "cudnn, SKIPPED: Its result differs from ours. (forward d128 causal 1K 4:1)");
  }

  @Test
  void aPointWithNoTimeLeftStaysInTheResults() throws Exception {
    var timer =
        new InterleavedTimer(
            List.of(ours("shipped", answer("cuda-sm90", "1", 1))), null, _ -> Duration.ZERO, false);
    assertThat(timer.run(FORWARD).of("shipped").orElseThrow().detail())
        .isEqualTo(ChildProcesses.NO_TIME);
  }

  @Test
  void aPointThatRunsOutOfTimeHasNoTimesAtAll() throws Exception {
    TimedImplementation ours = ours("shipped", answer("cuda-sm90", "1", 1));
    TimedImplementation cutShort = peer("cudnn", "touch end; exit 1");
    var timer =
        new InterleavedTimer(
            List.of(ours, cutShort),
            null,
            _ -> Files.exists(logs.resolve("end")) ? Duration.ZERO : LONG,
            false);
    assertThat(timer.run(FORWARD).measurements())
        .extracting(Measurement::detail)
        .containsExactly(ChildProcesses.NO_TIME, ChildProcesses.NO_TIME);
  }

  @Test
  void theGridHasEveryCombinationOnce() {
    List<String> names = TimingGrid.all().stream().map(TimingPoint::name).toList();
    assertThat(names).doesNotHaveDuplicates();
    assertThat(names)
        .filteredOn(
            name ->
                name.matches(
                    "(for|back)ward d(64|128|256) (causal|full) (1|4|16|128)K (16:16|32:8|4:1)"))
        .hasSize(2 * 3 * 2 * 4 * 3);
    assertThat(names)
        .contains(
            "backward d128 documents 128K 32:8",
            "forward d128 window 128K 4:1",
            "decode d128 full 128K 4:1",
            "128-query decode d128 full 128K 4:1",
            "backward d192/128 causal 16K 16:16",
            "deterministic backward d128 causal 4K 32:8",
            "f32 forward d128 causal 16K 16:16",
            "masked forward d128 prefix-lm 4x8K 16:16",
            "masked backward d64 trainable-t5-bias 4x8K 16:16",
            "masked decode d128 left-padded 32x8K 32:8",
            "latent backward d576/512 causal 8K 16:1",
            "latent decode d576/512 full 32x8K 16:1",
            "train d128 causal 16K 32:8",
            "train d128 causal 128K 32:8");
    assertThat(BACKWARD.flops(false)).isEqualTo(2.5 * 4 * 128 * 4 * 1024 * 1025 / 2);
  }

  /** A layer of Llama-3-8B has 218,103,808 weights in its matrices. */
  @Test
  void aPointCountsOnlyTheWorkThatItsMaskAndModelNeed() {
    double causalPairs = 131072.0 * 131073 / 2;
    assertThat(TimingGrid.all().getLast().flops(false))
        .isEqualTo(
            6.0 * 131072 * (4 * 218_103_808L + 4096 * 32768)
                + 4 * 3.5 * 4 * 128 * 32 * causalPairs);
    // Of 8 by 8 blocks, 8 are on the diagonal, 4 on the fourth below it, and 6 more in column 0.
    assertThat(FORWARD.withValueDim(64).withFeature(Feature.BLOCKS).flops(false))
        .isEqualTo(2.0 * (128 + 64) * 4 * (8 * 128 * 129 / 2 + 10 * 128 * 128));
  }

  /** The rows have 717, 1,024, 301 and 459 1,024ths of their tokens. */
  @Test
  void aPaddedPointCountsOnlyItsRealTokensAndALatentOneReadsItsKeysOnce() {
    assertThat(named("masked forward d128 right-padded 4x8K 16:16").flops(false))
        .isEqualTo(4.0 * 128 * 16 * 8 * 8 * (717 * 717 + 1024 * 1024 + 301 * 301 + 459 * 459));
    assertThat(named("masked decode d128 left-padded 32x8K 32:8").bytes(false))
        .isEqualTo(2.0 * 256 * 8 * 8 * 8 * (717 + 1024 + 301 + 459));
    assertThat(named("latent decode d576/512 full 32x8K 16:1").bytes(false))
        .isEqualTo(2.0 * 576 * 32 * 8192);
    assertThat(named("copy d128 full 128K 16:16").bytes(false)).isEqualTo(2.0 * (512 << 20));
  }

  @Test
  void onlyTheMaskedAndLatentPointsAreComparedWithFlexAttention() throws Exception {
    List<TimedImplementation> all =
        List.of(
            ours("shipped", answer("cuda-sm90", "1", 1)),
            peer("cudnn", answer("cudnn", "2", 1)),
            peer("flex", answer("flex", "3", 1)));
    var timer = new InterleavedTimer(all, null, _ -> LONG, true);
    var results =
        List.of(timer.run(FORWARD), timer.run(named("masked forward d128 chunks 4x8K 16:16")));
    assertThat(new SpeedComparison(results).lines().getLast())
        .contains("as fast as FlexAttention")
        .endsWith("Medians: masked forward d128 3.00.");
  }

  @Test
  void aPeerThatKeepsTimingOutCostsOnlyItsOwnTimes() throws Exception {
    TimedImplementation slow = peer("flex", "sleep 602");
    List<TimingPoint> points =
        TimingGrid.all().stream().filter(point -> !point.mask().isBasic()).limit(4).toList();
    for (TimingPoint point : points.subList(0, 3)) {
      assertThat(slow.measure(point, true, Duration.ofMillis(50)).detail()).contains("silence");
    }
    TimedImplementation ours = ours("shipped", answer("cuda-sm90", "1", 1));
    PointTimings result =
        new InterleavedTimer(List.of(ours, slow), null, _ -> LONG, true).run(points.getLast());

    assertThat(result.secondsOf("shipped")).contains(1.0);
    assertThat(result.of("flex").orElseThrow())
        .returns(Status.SKIPPED, Measurement::status)
        .returns("It was left out, after timing out three times.", Measurement::detail);
  }

  @Test
  void aPeerThatIsFarBehindAnotherRunsOneRound() throws Exception {
    List<TimedImplementation> all =
        List.of(
            ours("shipped", answer("cuda-sm90", "0.05", 1)),
            peer("cudnn", answer("cudnn", "0.010", 1)),
            peer("flash", answer("flash", "0.014", 1)),
            peer("efficient", answer("efficient", "0.016", 1)));
    assertThat(new InterleavedTimer(all, null, _ -> LONG, false).run(FORWARD).measurements())
        .extracting(each -> each.samples().size())
        .containsExactly(3, 3, 3, 1);
  }

  @Test
  void aVariantIsAFolderAndAMistypedKeyIsRefused() throws Exception {
    Path folder = Files.createDirectory(logs.resolve("wide"));
    Files.writeString(
        folder.resolve("variant.properties"), "points=d64\nulysses4j.cuda.tiling=1\n");
    KernelVariant variant = KernelVariant.allIn(logs).getFirst();
    assertThat(variant.jvm().properties()).isEqualTo(Map.of("ulysses4j.cuda.tiling", "1"));
    assertThat(variant.jvm().classPath()).startsWith(folder + ":");

    Files.writeString(folder.resolve("variant.properties"), "tiling=1\n");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> KernelVariant.allIn(logs))
        .withMessageContaining("'tiling'");
  }

  private static TimingPoint named(String name) {
    return TimingGrid.all().stream()
        .filter(each -> each.name().equals(name))
        .findFirst()
        .orElseThrow();
  }

  private TimedImplementation ours(String name, String onRequest) {
    var variant =
        new KernelVariant(name, Pattern.compile(""), "cuda-sm90", KernelVariant.shipped().jvm());
    return new TimedImplementation(name, script(onRequest), variant, variant.points(), machine);
  }

  private TimedImplementation peer(String name, String onRequest) {
    return TimedImplementation.peer(name, script(onRequest), "", machine);
  }

  private static List<String> script(String onRequest) {
    return List.of(
        "sh", "-c", "echo '{\"ready\":\"1\"}'; while read -r line; do " + onRequest + "; done");
  }

  private static String answer(String kernel, String seconds, double probe) {
    return "echo '{\"kernel\":\"%s\",\"seconds\":[%s],\"hostSeconds\":0,\"probe\":[%s],\"refusal\":\"\"}'"
        .formatted(kernel, seconds, probe);
  }
}
