package io.github.ulysses4j.jmh.cpu;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.jmh.support.AttentionTensors;
import io.github.ulysses4j.jmh.support.AttentionVariant;
import io.github.ulysses4j.jmh.support.CausalWorkload;
import io.github.ulysses4j.jmh.support.Float64Check;
import io.github.ulysses4j.jmh.support.SizeParam;
import io.github.ulysses4j.jmh.support.TimedBenchmark;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Warmup;

/** Causal attention on one rank, beside the {@link FmaPeak} of the same threads. */
@Warmup(iterations = 1, time = 1)
@Measurement(iterations = 4, time = 400, timeUnit = TimeUnit.MILLISECONDS)
public class KernelBenchmark extends TimedBenchmark {
  @Benchmark
  public void plain(Plain state) {
    state.run();
  }

  @Benchmark
  public void varied(Varied state) {
    state.run();
  }

  /** Measured for longer than the others, because every share of the peak depends on it. */
  @Benchmark
  @Warmup(iterations = 2, time = 1)
  @Measurement(iterations = 10, time = 400, timeUnit = TimeUnit.MILLISECONDS)
  public void peak(FmaPeak state) {
    state.run();
  }

  /** The pass that is timed. The backward pass includes rowsum(dout * out). */
  public enum Pass {
    FORWARD,
    BACKWARD
  }

  /** One pass over a workload. */
  @State(Scope.Thread)
  public abstract static class Call {
    @Param public Pass pass;

    @Param("8")
    public int heads;

    private TensorArena arena;
    private LocalAttention kernel;
    private AttentionCall call;
    private Tensor delta;
    AttentionTensors tensors;

    abstract CausalWorkload workload();

    @Setup
    public void setUp() {
      CausalWorkload work = workload();
      arena = TensorArena.on(Device.cpu());
      tensors = AttentionTensors.random(work, arena);
      delta = arena.copyOf(tensors.output().lse());
      call = AttentionCall.of(tensors.q(), tensors.k(), tensors.v(), work.options());
      kernel = LocalAttention.on(Device.cpu());
      kernel.prepare(work.shape(), TokenLayout.contiguous(work.seq(), 1), work.options());
      if (pass == Pass.BACKWARD) {
        kernel.forward(call, tensors.output());
      }
    }

    void run() {
      AttentionOutput output = tensors.output();
      if (pass == Pass.FORWARD) {
        kernel.forward(call, output);
      } else {
        output.writeDelta(tensors.dout(), delta);
        kernel.backward(call, tensors.dout(), output.lse(), delta, tensors.gradients(), false);
      }
    }

    @TearDown
    public void checkAndClose() {
      try (var _ = arena) {
        Float64Check.check(workload(), tensors, pass == Pass.BACKWARD);
      }
    }
  }

  /** Every type and head dim, at a length that is a power of two and at one that is odd. */
  public static class Plain extends Call {
    @Param({"F32", "BF16", "F16"})
    public DType dtype;

    @Param({"64", "128"})
    public int dim;

    @Param({"4K", "3001"})
    public String seq;

    @Override
    CausalWorkload workload() {
      return new CausalWorkload(dtype, SizeParam.parse(seq), heads, dim, AttentionVariant.PLAIN);
    }
  }

  /** The other variants at one size, which keeps a whole run short. */
  public static class Varied extends Call {
    @Param({"SPREAD", "WINDOW", "BLOCKS"})
    public AttentionVariant variant;

    @Param("F32")
    public DType dtype;

    @Param("64")
    public int dim;

    @Param("4K")
    public String seq;

    @Override
    CausalWorkload workload() {
      return new CausalWorkload(dtype, SizeParam.parse(seq), heads, dim, variant);
    }
  }
}
