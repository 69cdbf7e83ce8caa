package io.github.ulysses4j.jmh.cpu;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.github.ulysses4j.jmh.support.CCompiler;
import io.github.ulysses4j.jmh.support.TimedBenchmark;
import io.github.ulysses4j.jmh.support.WrongResultException;
import java.io.IOException;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.invoke.MethodHandle;
import java.nio.file.Path;
import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Warmup;

/**
 * A trivial call into C through the FFM API, linked as the generated bindings link theirs, beside
 * the same call through JNI and the same work in Java. The JNI call needs a C compiler.
 */
@OutputTimeUnit(TimeUnit.NANOSECONDS)
@Warmup(iterations = 2, time = 500, timeUnit = TimeUnit.MILLISECONDS)
@Measurement(iterations = 3, time = 300, timeUnit = TimeUnit.MILLISECONDS)
@State(Scope.Thread)
public class DowncallBenchmark extends TimedBenchmark {
  @SuppressWarnings("restricted")
  private static final MethodHandle LABS =
      Linker.nativeLinker()
          .downcallHandle(
              Linker.nativeLinker().defaultLookup().find("labs").orElseThrow(),
              FunctionDescriptor.of(JAVA_LONG, JAVA_LONG));

  private long argument = -42;
  private long result;

  @Benchmark
  public long downcall() throws Throwable {
    result = (long) LABS.invokeExact(argument);
    return result;
  }

  @Benchmark
  public long jni(JniLibrary library) {
    result = labs(argument);
    return result;
  }

  private static native long labs(long argument);

  /** Compiles and loads labs.c, which calls the C library's {@code labs}, as the downcall does. */
  @State(Scope.Benchmark)
  public static class JniLibrary {
    @Setup
    @SuppressWarnings("restricted")
    public void load() throws IOException, InterruptedException {
      String headers = "-I" + Path.of(System.getProperty("java.home"), "include");
      String[] options = {"-shared", "-fPIC", "-fno-builtin", headers, headers + "/linux"};
      System.load(CCompiler.compile("cc", "labs.c", options).toString());
    }
  }

  @Benchmark
  public long inJava() {
    result = Math.abs(argument);
    return result;
  }

  @TearDown
  public void check() {
    if (result != -argument) {
      throw new WrongResultException("The absolute value", result, -argument);
    }
  }
}
