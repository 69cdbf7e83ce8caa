package io.github.ulysses4j.bindings;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeFalse;
import static org.junit.jupiter.api.Assumptions.assumeTrue;
import static org.junit.jupiter.api.Assumptions.assumingThat;

import io.github.ulysses4j.bindings.cublas.Cublas;
import io.github.ulysses4j.bindings.cublas.CublasType;
import io.github.ulysses4j.bindings.cublas.Matrix;
import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.Dim3;
import io.github.ulysses4j.bindings.cuda.raw.cuda_h;
import io.github.ulysses4j.bindings.internal.NvidiaLibrary;
import io.github.ulysses4j.bindings.nccl.Nccl;
import io.github.ulysses4j.bindings.nccl.NcclReduction;
import io.github.ulysses4j.bindings.nccl.NcclType;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import java.lang.foreign.Arena;
import java.lang.foreign.SymbolLookup;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Finding and loading libraries. Each case runs in a new JVM, mostly with small fake libraries that
 * only report a version.
 */
class LoadingTest {
  private static final String OLD_DRIVER =
      "int cuDriverGetVersion(int* v) { *v = 11080; return 0; }";

  private static final String DRIVER_FILE = "libcuda.so.1";
  private static final String NCCL_FILE = "libnccl.so.2";

  /** Those of the two files that this machine has in a place where every search would find them. */
  private static List<String> installed;

  @TempDir Path folder;
  private IsolatedJvm jvm;

  /** Prints, for each library that it is given, what was loaded or why not. */
  static final class LoadAndPrint {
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

  /**
   * Prints those of the given libraries that are installed. It uses none of the code under test.
   */
  static final class PrintInstalled {
    @SuppressWarnings("restricted")
    public static void main(String[] files) {
      for (String file : files) {
        for (String place : List.of("", "/usr/local/cuda/lib64/", "/usr/lib/wsl/lib/")) {
          try {
            var _ = SymbolLookup.libraryLookup(place + file, Arena.global());
            System.out.println(file);
          } catch (IllegalArgumentException e) {
            System.err.println(e.getMessage());
          }
        }
      }
    }
  }

  @BeforeAll
  static void probeTheMachine(@TempDir Path folder) throws Exception {
    installed =
        new IsolatedJvm(folder).run(PrintInstalled.class, DRIVER_FILE, NCCL_FILE).lines().toList();
  }

  @BeforeEach
  void prepareJvm() {
    jvm = new IsolatedJvm(folder);
  }

  @Test
  void missingDriverIsReportedEachTimeWithThePlacesAndTheSetting() throws Exception {
    assumeFalse(installed.contains(DRIVER_FILE), "this machine has a driver of its own");
    String out =
        jvm.variable("LD_LIBRARY_PATH", folder.resolve("ld"))
            .variable("CUDA_HOME", folder.resolve("home"))
            .variable("CONDA_PREFIX", folder.resolve("conda"))
            .run(LoadAndPrint.class, "cuda", "gpu", "available", "constant");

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
        jvm.property("ulysses4j.cuda.library", Cuda.library().path())
            .property("ulysses4j.cublas.library", folder)
            .variable("ULYSSES4J_NCCL_LIBRARY", folder.resolve("absent.so"))
            .run(LoadAndPrint.class, "cublas", "nccl", "cublas", "gpu");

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
    Path old = jvm.compileLibrary("old/libcuda.so.1", OLD_DRIVER);
    Path stub =
        jvm.compileLibrary("stub/libcuda.so.1", "int cuDriverGetVersion(int* v) { return 34; }");
    Path partial = jvm.compileLibrary("partial/libcuda.so.1", OLD_DRIVER.replace("11080", "12040"));
    Path text =
        Files.writeString(
            Files.createDirectory(folder.resolve("text")).resolve("libcuda.so.1"), "hello");
    jvm.variable("LD_LIBRARY_PATH", folders(old, stub, partial, text));

    // The reasons are printed only if the search finds no good copy.
    assumingThat(
        !installed.contains(DRIVER_FILE),
        () ->
            assertThat(jvm.run(LoadAndPrint.class, "cuda"))
                .containsSubsequence(
                    old + ": too old: version 11.8, where 12.0 or later is needed",
                    stub + ": a stub",
                    partial + ": incomplete: it lacks cuInit",
                    text + ": file too short"));

    Path good =
        jvm.compileLibrary("good/libcuda.so.1", fake("cuda", OLD_DRIVER.replace("11080", "12040")));
    assertThat(
            jvm.variable("LD_LIBRARY_PATH", folders(old, stub, good))
                .run(LoadAndPrint.class, "cuda", "gpu"))
        .containsSubsequence(
            "CUDA driver 12.4 (" + good + ")", "has no GPU to offer: it lists no device");
  }

  @Test
  void earlierFolderOfLibraryPathBeatsANewerNameInALaterOne() throws Exception {
    assumeCompiler();
    String source = cublas(12);
    Path plain = jvm.compileLibrary("first/libcublas.so", source);
    Path numbered = jvm.compileLibrary("second/libcublas.so.13", source);

    assertThat(
            jvm.variable("LD_LIBRARY_PATH", folders(plain, numbered))
                .run(LoadAndPrint.class, "cublas"))
        .contains("cuBLAS 12.0.0 (" + plain + ")");
  }

  @ParameterizedTest
  @CsvSource({"12040, 12", "13000, 13"})
  void takesTheNewestCublasThatTheDriverCanRun(String driver, int major) throws Exception {
    assumeCompiler();
    jvm.compileLibrary("lib/libcuda.so.1", fake("cuda", OLD_DRIVER.replace("11080", driver)));
    jvm.compileLibrary("lib/libcublas.so.12", cublas(12));
    jvm.compileLibrary("lib/libcublas.so.13", cublas(13));

    assertThat(
            jvm.variable("LD_LIBRARY_PATH", folder.resolve("lib"))
                .run(LoadAndPrint.class, "cublas"))
        .startsWith("cuBLAS " + major + ".0.0");
  }

  @Test
  void saysThatACublasIsTooNewForTheDriver() throws Exception {
    assumeCompiler();
    Path driver =
        jvm.compileLibrary("libcuda.so.1", fake("cuda", OLD_DRIVER.replace("11080", "12040")));
    jvm.property("ulysses4j.cuda.library", driver)
        .property("ulysses4j.cublas.library", jvm.compileLibrary("libcublas.so.13", cublas(13)));

    assertThat(jvm.run(LoadAndPrint.class, "cublas"))
        .contains("too new: version 13 needs a driver for CUDA 13, and this one is for 12.4");
  }

  @Test
  void findsPipsCopy() throws Exception {
    assumeCompiler();
    assumeFalse(installed.contains(NCCL_FILE), "this machine has its own NCCL");
    Path wheel =
        jvm.compileLibrary(
            "env/lib/python3.12/site-packages/nvidia/nccl/lib/libnccl.so.2", nccl(22105));

    assertThat(jvm.variable("VIRTUAL_ENV", folder.resolve("env")).run(LoadAndPrint.class, "nccl"))
        .contains("NCCL 2.21.5 (" + wheel + ")");
  }

  @Test
  void propertyBeatsVariableAndTakesEffectAfterAFailure() throws Exception {
    assumeCompiler();
    Path old = jvm.compileLibrary("old/libnccl.so.2", nccl(2708));
    Path unsafe = jvm.compileLibrary("unsafe/libnccl.so.2", nccl(21805));
    Path good = jvm.compileLibrary("good/libnccl.so.2", nccl(21903));

    assertThat(
            jvm.variable("ULYSSES4J_NCCL_LIBRARY", old)
                .run(
                    LoadAndPrint.class,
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
    assertThat(jvm.java(List.of(), LoadAndPrint.class, "values").err()).doesNotContain("WARNING");
  }

  @Test
  void deniedNativeAccessNamesTheFlag() throws Exception {
    assumeTrue(Runtime.version().feature() >= 24, "older releases cannot deny native access");

    assertThat(
            jvm.java(
                    List.of("--illegal-native-access=deny"),
                    LoadAndPrint.class,
                    "cuda",
                    "cuda",
                    "available")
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

  private static String cublas(int major) {
    return fake(
        "cublas", "int cublasGetProperty(int p, int* v) { *v = p ? 0 : " + major + "; return 0; }");
  }

  private static String nccl(int version) {
    return fake("nccl", "int ncclGetVersion(int* v) { *v = " + version + "; return 0; }");
  }

  /** Returns C source in which every other bound function does nothing, and succeeds. */
  private static String fake(String library, String version) {
    return NvidiaLibrary.boundFunctions(library).stream()
        .filter(name -> !version.contains(" " + name + "("))
        .map(name -> "int " + name + "(void) { return 0; }\n")
        .collect(Collectors.joining("", version + "\n", ""));
  }
}
