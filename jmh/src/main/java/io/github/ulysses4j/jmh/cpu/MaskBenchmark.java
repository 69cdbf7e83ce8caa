package io.github.ulysses4j.jmh.cpu;

import io.github.ulysses4j.jmh.support.CausalWorkload;
import io.github.ulysses4j.jmh.support.MaskVariant;
import io.github.ulysses4j.jmh.support.MaskWorkload;
import io.github.ulysses4j.jmh.support.SizeParam;
import io.github.ulysses4j.jmh.support.TimedBenchmark;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;
import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.AuxCounters;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Warmup;

/**
 * Each mask beside the causal mask, and a padded batch beside a loop over its rows. The two sides
 * take turns, since a shared host's speed changes within seconds. Setting up runs and checks both
 * passes, which is the warm-up too.
 */
@Warmup(iterations = 0)
@Measurement(iterations = 5, time = 1, timeUnit = TimeUnit.MILLISECONDS)
public class MaskBenchmark extends TimedBenchmark {
  @Benchmark
  public void besideCausal(Masked state, GflopTimes times) {
    MaskedCall ours = state.call;
    MaskedCall causal = state.causal;
    times.besideForward = forwardTime(causal, causal::forward);
    times.forward = forwardTime(ours, ours::forward);
    times.besideBackward = backwardTime(causal, causal::backward);
    times.backward = backwardTime(ours, ours::backward);
  }

  @Benchmark
  public void besideLoop(Padded state, GflopTimes times) {
    MaskedCall call = state.call;
    times.besideForward = forwardTime(call, call::forwardByRows);
    times.forward = forwardTime(call, call::forward);
    times.besideBackward = backwardTime(call, call::backwardByRows);
    times.backward = backwardTime(call, call::backward);
  }

  private static double forwardTime(MaskedCall call, Runnable pass) {
    return millis(pass) / call.forwardGflop;
  }

  private static double backwardTime(MaskedCall call, Runnable pass) {
    return forwardTime(call, pass) / CausalWorkload.BACKWARD_COST;
  }

  /** The milliseconds that the last passes took for each GFLOP of their visible pairs. */
  @State(Scope.Thread)
  @AuxCounters(AuxCounters.Type.EVENTS)
  public static class GflopTimes {
    public double forward;
    public double backward;
    public double besideForward;
    public double besideBackward;
  }

  /** The sizes, and the memory of the calls. */
  @State(Scope.Thread)
  public abstract static class MaskSizes {
    @Param("8K")
    public String seq;

    @Param("4")
    public int heads;

    @Param("64")
    public int dim;

    private final TensorArena arena = TensorArena.on(Device.cpu());

    MaskedCall checkedCall(MaskVariant variant) {
      var work = new MaskWorkload(variant, Math.toIntExact(SizeParam.parse(seq)), heads);
      var call = new MaskedCall(work, dim, arena);
      call.forward();
      call.backward();
      call.check();
      return call;
    }

    @TearDown
    public void close() {
      arena.close();
    }
  }

  /** One mask, and the causal mask at the same size. */
  public static class Masked extends MaskSizes {
    @Param public MaskVariant mask;

    MaskedCall call;
    MaskedCall causal;

    @Setup
    public void setUp() {
      call = checkedCall(mask);
      causal = checkedCall(MaskVariant.CAUSAL);
    }
  }

  /** A right-padded batch. */
  public static class Padded extends MaskSizes {
    MaskedCall call;

    @Setup
    public void setUp() {
      call = checkedCall(MaskVariant.RIGHT_PADDING);
      call.forwardByRows();
      call.backwardByRows();
      call.check();
    }
  }
}
