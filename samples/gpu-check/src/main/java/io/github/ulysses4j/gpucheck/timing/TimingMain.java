package io.github.ulysses4j.gpucheck.timing;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.CudaException;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.gpucheck.process.Json;
import io.github.ulysses4j.gpucheck.timing.EventTimer.Sample;
import io.github.ulysses4j.gpucheck.workload.KernelChoice;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.TensorArena;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandleProxies;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.function.IntSupplier;
import java.util.stream.IntStream;

/**
 * The program of our own contestants. It says that it is ready, and then answers each {@link
 * Request} on its standard input, or just the one in its argument. Any failure ends it, since the
 * GPU may be in any state after one.
 */
final class TimingMain {
  private final CudaDevice gpu;
  private final Communicator world;
  private final EventTimer timer;

  private TimingMain(CudaDevice gpu, Communicator world, EventTimer timer) {
    this.gpu = gpu;
    this.world = world;
    this.timer = timer;
  }

  public static void main(String[] arguments) {
    KernelChoice.onFallback(warning -> fail(new IllegalStateException(warning)));
    try (var gpu = CudaDevice.open(0);
        var world = Communicator.alone(gpu);
        var timer = new EventTimer(gpu)) {
      var requests = new BufferedReader(new InputStreamReader(System.in, UTF_8));
      new TimingMain(gpu, world, timer)
          .serve(
              arguments.length > 0 ? List.of(arguments).iterator() : requests.lines().iterator());
    } catch (IOException | RuntimeException e) {
      fail(e);
    }
  }

  private void serve(Iterator<String> requests) throws IOException {
    print(Map.of("ready", "Java " + Runtime.version()));
    while (requests.hasNext()) {
      String line = requests.next();
      System.err.println(line);
      Answer answer = answer(Json.MAPPER.readValue(line, Request.class));
      gpu.memory().trim(); // the next contestant may need all of the GPU's memory
      print(answer);
    }
  }

  private Answer answer(Request request) {
    try (var arena = TensorArena.on(gpu)) {
      var timed = TimedCall.of(request.kind(), request.problem(), world, arena);
      timed.call().run();
      float[] probe = request.checks() ? timed.check().get() : new float[0];
      List<Sample> samples = List.of();
      if (request.profiles()) {
        tellProfiler("cuProfilerStart");
        timed.call().run();
        tellProfiler("cuProfilerStop");
      } else {
        samples = timer.measure(timed.call(), request.warmSeconds());
      }
      return new Answer(
          timed.kernel().get(),
          samples.stream().map(Sample::seconds).toList(),
          samples.stream().mapToDouble(Sample::hostSeconds).min().orElse(0),
          IntStream.range(0, probe.length).mapToObj(i -> (double) probe[i]).toList(),
          "");
    }
  }

  /** The library has no use for these two functions of the driver, so it does not bind them. */
  @SuppressWarnings("restricted")
  private void tellProfiler(String function) {
    gpu.synchronize();
    var driver = SymbolLookup.libraryLookup(Cuda.library().path(), Arena.global());
    var handle =
        Linker.nativeLinker()
            .downcallHandle(driver.find(function).orElseThrow(), FunctionDescriptor.of(JAVA_INT));
    IntSupplier call = MethodHandleProxies.asInterfaceInstance(IntSupplier.class, handle);
    CudaException.check(gpu.context().call(call), function);
  }

  private static void print(Object object) throws IOException {
    System.out.println(Json.MAPPER.writeValueAsString(object));
  }

  /** The report quotes the last line. */
  private static void fail(Exception failure) {
    failure.printStackTrace();
    System.err.println(String.valueOf(failure.getMessage()).replace('\n', ' '));
    Runtime.getRuntime().halt(1);
  }
}
