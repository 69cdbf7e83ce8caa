package io.github.ulysses4j.bindings;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.github.ulysses4j.bindings.cublas.Cublas;
import io.github.ulysses4j.bindings.cublas.CublasType;
import io.github.ulysses4j.bindings.cublas.Matrix;
import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.Dim3;
import io.github.ulysses4j.bindings.cuda.raw.cuda_h;
import io.github.ulysses4j.bindings.nccl.Nccl;
import io.github.ulysses4j.bindings.nccl.NcclReduction;
import io.github.ulysses4j.bindings.nccl.NcclType;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Each case is a new JVM, and the libraries are small fakes that only know their version. */
class LoadingTest {
  private static final String OLD_DRIVER =
      "int cuDriverGetVersion(int* v) { *v = 11080; return 0; }";

  @TempDir Path folder;
  private IsolatedJvm fork;

  /** Prints, for each library that it is given, what was loaded or why not. */
  static final class Ask {
    public static void main(String[] libraries) {
      for (String library : libraries) {
        try {
          System.out.println(
              switch (library) {
                case "cuda" -> Cuda.library();
                case "gpu" -> Cuda.device(0).name();
                case "available" -> "available: " + Cuda.isAvailable();
                case "cublas" -> Cublas.library();
                case "nccl" -> Nccl.library();
                case "constant" -> "constant: " + cuda_h.CUDA_ERROR_NOT_READY();
                case "values" ->
                    List.of(
                        NcclType.BF16,
                        NcclReduction.SUM,
                        Matrix.of(8, CublasType.F16, 1),
                        Dim3.of(1));
                default -> "set " + System.setProperty("ulysses4j.nccl.library", library);
              });
        } catch (LibraryUnavailableException e) {
          System.out.println("unavailable: " + e.getMessage());
        }
      }
    }
  }

  @BeforeEach
  void makeFork() {
    fork = new IsolatedJvm(folder);
  }

  @Test
  void missingDriverIsReportedEachTimeWithThePlacesAndTheSetting() throws Exception {
    String out =
        fork.variable("LD_LIBRARY_PATH", folder.resolve("ld"))
            .variable("CUDA_HOME", folder.resolve("home"))
            .variable("CONDA_PREFIX", folder.resolve("conda"))
            .run(Ask.class, "cuda", "gpu", "available", "constant");

    assumeTrue(out.startsWith("unavailable"), "this machine has a driver of its own");
    assertThat(
            out.lines().filter(line -> line.startsWith("unavailable: CUDA driver (libcuda.so.1)")))
        .hasSize(2);
    assertThat(out)
        .containsSubsequence(
            folder + "/ld: not there",
            "libcuda.so.1 on the dynamic linker's path",
            folder + "/home/lib64",
            "/usr/local/cuda/lib64",
            folder + "/conda/lib",
            "/usr/lib/wsl/lib",
            "ulysses4j.cuda.library",
            "ULYSSES4J_CUDA_LIBRARY",
            "available: false",
            "constant: 600");
  }

  @Test
  @NeedsGpu
  void driverWorksWithoutCublasAndNccl() throws Exception {
    String out =
        fork.property("ulysses4j.cuda.library", Cuda.library().path())
            .property("ulysses4j.cublas.library", folder)
            .variable("ULYSSES4J_NCCL_LIBRARY", folder.resolve("absent.so"))
            .run(Ask.class, "cublas", "nccl", "cublas", "gpu");

    assertThat(out)
        .containsSubsequence(
            "unavailable: cuBLAS",
            folder + ": not there",
            "ulysses4j.cublas.library",
            "unavailable: NCCL",
            "absent.so: cannot open",
            "unavailable: cuBLAS",
            Cuda.device(0).name());
  }

  @Test
  void namesWhatIsWrongWithEachCopyAndTakesTheFirstGoodOne() throws Exception {
    assumeCompiler();
    Path old = fork.library("old/libcuda.so.1", OLD_DRIVER);
    Path stub = fork.library("stub/libcuda.so.1", "int cuDriverGetVersion(int* v) { return 34; }");
    Path partial = fork.library("partial/libcuda.so.1", OLD_DRIVER.replace("11080", "12040"));
    Path text =
        Files.writeString(
            Files.createDirectory(folder.resolve("text")).resolve("libcuda.so.1"), "hello");
    fork.variable("LD_LIBRARY_PATH", folders(old, stub, partial, text));

    assertThat(fork.run(Ask.class, "cuda"))
        .satisfiesAnyOf(
            out -> assertThat(out).startsWith("CUDA driver").doesNotContain(folder.toString()),
            out ->
                assertThat(out)
                    .containsSubsequence(
                        old + ": too old: version 11.8, where 12.0 or later is needed",
                        stub + ": a stub",
                        partial + ": incomplete: it lacks cuInit",
                        text + ": file too short"));

    Path good =
        fork.library("good/libcuda.so.1", fake("cuda", OLD_DRIVER.replace("11080", "12040")));
    assertThat(
            fork.variable("LD_LIBRARY_PATH", folders(old, stub, good))
                .run(Ask.class, "cuda", "gpu"))
        .containsSubsequence(
            "CUDA driver 12.4 (" + good + ")", "has no GPU to offer: it lists no device");
  }

  @Test
  void libraryPathBeatsANewerNameElsewhere() throws Exception {
    assumeCompiler();
    String source = cublas(12);
    Path plain = fork.library("first/libcublas.so", source);
    Path numbered = fork.library("second/libcublas.so.13", source);

    assertThat(fork.variable("LD_LIBRARY_PATH", folders(plain, numbered)).run(Ask.class, "cublas"))
        .contains("cuBLAS 12.0.0 (" + plain + ")");
  }

  @ParameterizedTest
  @CsvSource({"12040, 12", "13000, 13"})
  void takesTheNewestCublasThatTheDriverCanRun(String driver, int major) throws Exception {
    assumeCompiler();
    fork.library("lib/libcuda.so.1", fake("cuda", OLD_DRIVER.replace("11080", driver)));
    fork.library("lib/libcublas.so.12", cublas(12));
    fork.library("lib/libcublas.so.13", cublas(13));

    assertThat(fork.variable("LD_LIBRARY_PATH", folder.resolve("lib")).run(Ask.class, "cublas"))
        .startsWith("cuBLAS " + major + ".0.0");
  }

  @Test
  void saysThatACublasIsTooNewForTheDriver() throws Exception {
    assumeCompiler();
    Path driver = fork.library("libcuda.so.1", fake("cuda", OLD_DRIVER.replace("11080", "12040")));
    fork.property("ulysses4j.cuda.library", driver)
        .property("ulysses4j.cublas.library", fork.library("libcublas.so.13", cublas(13)));

    assertThat(fork.run(Ask.class, "cublas"))
        .contains("too new: version 13 needs a driver for CUDA 13, and this one is for 12.4");
  }

  @Test
  void findsPipsCopy() throws Exception {
    assumeCompiler();
    assumeTrue(
        fork.run(Ask.class, "nccl").startsWith("unavailable"), "this machine has its own NCCL");
    Path wheel =
        fork.library("env/lib/python3.12/site-packages/nvidia/nccl/lib/libnccl.so.2", nccl(22105));

    assertThat(fork.variable("VIRTUAL_ENV", folder.resolve("env")).run(Ask.class, "nccl"))
        .contains("NCCL 2.21.5 (" + wheel + ")");
  }

  @Test
  void propertyBeatsVariableAndMendsAnEarlierFailure() throws Exception {
    assumeCompiler();
    Path old = fork.library("old/libnccl.so.2", nccl(2708));
    Path unsafe = fork.library("unsafe/libnccl.so.2", nccl(21805));
    Path good = fork.library("good/libnccl.so.2", nccl(21903));

    assertThat(
            fork.variable("ULYSSES4J_NCCL_LIBRARY", old)
                .run(
                    Ask.class,
                    "nccl",
                    unsafe.toString(),
                    "nccl",
                    good.getParent().toString(),
                    "nccl"))
        .containsSubsequence(
            "too old: version 2.7.8", "too old: version 2.18.5", "NCCL 2.19.3 (" + good + ")");
  }

  @Test
  void nothingIsLoadedOrWarnedAboutUntilAsked() throws Exception {
    assertThat(fork.java(List.of(), Ask.class, "values").err()).doesNotContain("WARNING");
  }

  @Test
  void deniedNativeAccessNamesTheFlag() throws Exception {
    assumeTrue(Runtime.version().feature() >= 24, "older releases cannot deny native access");

    assertThat(
            fork.java(
                    List.of("--illegal-native-access=deny"), Ask.class, "cuda", "cuda", "available")
                .out())
        .containsSubsequence(
            "--enable-native-access=ALL-UNNAMED",
            "--enable-native-access=ALL-UNNAMED",
            "available: false");
  }

  private static void assumeCompiler() {
    assumeTrue(
        Boolean.getBoolean("ulysses4j.test.requireGpu")
            || Files.isExecutable(Path.of("/usr/bin/cc")),
        "it needs a C compiler");
  }

  private static String folders(Path... libraries) {
    return Arrays.stream(libraries)
        .map(file -> file.getParent().toString())
        .collect(Collectors.joining(":"));
  }

  private static String cublas(int major) throws IOException {
    return fake(
        "cublas", "int cublasGetProperty(int p, int* v) { *v = p ? 0 : " + major + "; return 0; }");
  }

  private static String nccl(int version) throws IOException {
    return fake("nccl", "int ncclGetVersion(int* v) { *v = " + version + "; return 0; }");
  }

  /** Returns C source in which every other bound function does nothing, and succeeds. */
  private static String fake(String library, String version) throws IOException {
    return Symbols.functions(library).stream()
        .filter(name -> !version.contains(" " + name + "("))
        .map(name -> "int " + name + "(void) { return 0; }\n")
        .collect(Collectors.joining("", version + "\n", ""));
  }
}
