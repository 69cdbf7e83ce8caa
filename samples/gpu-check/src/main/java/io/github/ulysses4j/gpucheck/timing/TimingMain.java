package io.github.ulysses4j.gpucheck.timing;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.CudaException;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.gpucheck.process.ChildJson;
import io.github.ulysses4j.gpucheck.timing.EventTimer.Sample;
import io.github.ulysses4j.gpucheck.workload.ExpectedKernels;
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
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.function.IntSupplier;
import java.util.stream.Stream;

/**
 * The main class of the JVM that times one variant of our kernels. It prints that it is ready, and
 * then answers each {@link TimingRequest} on its standard input, or the single one in its argument.
 * Any failure ends the process, since it may leave the GPU in any state.
 */
final class TimingMain {
  private TimingMain() {}

  public static void main(String[] arguments) {
    ExpectedKernels.onFallback(warning -> fail(new IllegalStateException(warning)));
    try (var gpu = CudaDevice.open(0);
        var world = Communicator.alone(gpu);
        var timer = new EventTimer(gpu)) {
      var input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
      Iterator<String> requests =
          (arguments.length > 0 ? Stream.of(arguments) : input.lines()).iterator();
      System.out.println(ChildJson.MAPPER.asString(Map.of("ready", "Java " + Runtime.version())));
      while (requests.hasNext()) {
        String line = requests.next();
        System.err.println(line);
        TimingResponse response =
            answer(ChildJson.MAPPER.beanFrom(TimingRequest.class, line), gpu, world, timer);
        gpu.memory().trim(); // the next implementation may need all of the GPU's memory
        System.out.println(ChildJson.MAPPER.asString(response));
      }
    } catch (IOException | RuntimeException e) {
      fail(e);
    }
  }

  private static TimingResponse answer(
      TimingRequest request, CudaDevice gpu, Communicator world, EventTimer timer) {
    try (var arena = TensorArena.on(gpu)) {
      var timed = TimedCall.of(request.kind(), request.problem(), world, arena);
      timed.call().run();
      double[] probe = request.checks() ? timed.check().get() : new double[0];
      List<Sample> samples = List.of();
      if (request.profiles()) {
        tellProfiler(gpu, "cuProfilerStart");
        timed.call().run();
        tellProfiler(gpu, "cuProfilerStop");
      } else {
        samples = timer.measure(timed.call(), request.warmSeconds());
      }
      return new TimingResponse(
          timed.kernel().get(),
          samples.stream().map(Sample::seconds).toList(),
          samples.stream().mapToDouble(Sample::hostSeconds).min().orElse(0),
          Arrays.stream(probe).boxed().toList(),
          "");
    }
  }

  /** The library has no use for these two functions of the driver, so it does not bind them. */
  @SuppressWarnings("restricted")
  private static void tellProfiler(CudaDevice gpu, String function) {
    gpu.synchronize();
    var driver = SymbolLookup.libraryLookup(Cuda.library().path(), Arena.global());
    var handle =
        Linker.nativeLinker()
            .downcallHandle(driver.find(function).orElseThrow(), FunctionDescriptor.of(JAVA_INT));
    IntSupplier call = MethodHandleProxies.asInterfaceInstance(IntSupplier.class, handle);
    CudaException.check(gpu.context().call(call), function);
  }

  /** Prints the message last, since the report quotes the last line of standard error. */
  private static void fail(Exception failure) {
    failure.printStackTrace();
    System.err.println(String.valueOf(failure.getMessage()).replace('\n', ' '));
    Runtime.getRuntime().halt(1);
  }
}
