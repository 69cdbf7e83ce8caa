package io.github.ulysses4j.attention;

import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.RankFailedException;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.memory.internal.MemoryInternals;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;

/** What a call does with the caller's memory and threads while it runs. */
class CallersMemoryTest {
  private static final AttentionOptions CAUSAL = AttentionOptions.causal();

  @Test
  void memoryClosedDuringACallIsNotHandedOutUntilTheCallEnds() {
    try (var device = Device.openCpu(Runnable::run, 1);
        var arena = TensorArena.on(device)) {
      Tensor x = arena.allocate(F32, 1, 64, 4, 8).fill(1);
      Tensor out = arena.allocate(F32, x.shape());
      var into = AttentionOutput.of(out, arena.allocate(F32, 1, 4, 64));
      var laterAllocations = new ArrayList<Tensor>();
      LocalAttention.on(
              device,
              _ -> {
                arena.release(out);
                laterAllocations.add(arena.allocate(F32, x.shape()).fill(7));
              })
          .forward(AttentionCall.of(x, x, x, CAUSAL), into);
      assertThat(laterAllocations)
          .hasSize(4)
          .allSatisfy(tensor -> assertThat(tensor.toFloatArray()).containsOnly(7));
    }
  }

  @Test
  void wrappedTensorsAreComputedOnTheRanksDeviceAndNotOnTheSharedWorkers() {
    try (var device = Device.openCpu(Runnable::run, 1);
        var world = Communicator.alone(device)) {
      var attention = SequenceParallelAttention.ulysses(world);
      long before = MemoryInternals.INTERNALS.completedItems(Device.cpu().workers());
      var into = AttentionOutput.of(rows(), Tensor.wrap(new float[32], 1, 2, 16));
      try (var pass =
          attention.forward(rows(), rows(), rows(), attention.layout(16), CAUSAL, into)) {
        pass.backward(rows(), Gradients.of(rows(), rows(), rows()));
      }
      assertThat(MemoryInternals.INTERNALS.completedItems(Device.cpu().workers()))
          .isEqualTo(before);
    }
  }

  @Test
  void refusesResultsThatShareMemory() {
    try (var world = Communicator.alone(Device.cpu());
        var arena = TensorArena.on(Device.cpu())) {
      var attention = SequenceParallelAttention.ring(world);
      var layout = attention.layout(16);
      Tensor q = rows();
      var inPlace = AttentionOutput.of(q, arena.allocate(F32, 1, 2, 16));
      assertThatIllegalArgumentException()
          .isThrownBy(() -> attention.forwardOnly(q, rows(), rows(), layout, CAUSAL, inPlace))
          .withMessageContaining("out shares memory with q");
      try (var pass = attention.forward(q, q, q, layout, CAUSAL, arena)) {
        Tensor dout = rows();
        assertThatIllegalArgumentException()
            .isThrownBy(() -> pass.backward(dout, Gradients.of(dout, rows(), rows())))
            .withMessageContaining("dq shares memory with dout");
        assertThatIllegalArgumentException()
            .isThrownBy(() -> pass.backward(dout, Gradients.of(pass.out(), rows(), rows())))
            .withMessageContaining("dq shares memory with out");
        Tensor both = rows();
        assertThatIllegalArgumentException()
            .isThrownBy(() -> pass.backward(dout, Gradients.of(rows(), both, both)))
            .withMessageContaining("dv shares memory with dk");
      }
    }
  }

  @Test
  void aPeersFailureStopsAKernelThatRunsOnTheCallersExecutor() {
    try (var device = Device.openCpu(Runnable::run, 1)) {
      List<Communicator> worlds = Ranks.of(2).withDevices(_ -> device).connect();
      var items = new AtomicInteger();
      LocalAttention kernel =
          LocalAttention.on(
              device,
              _ -> {
                items.incrementAndGet();
                var _ = worlds.get(1).abort(new IllegalStateException("planted"));
              });
      var peer = CompletableFuture.runAsync(() -> failingForward(worlds.get(1), kernel));
      failingForward(worlds.get(0), kernel);
      peer.join();
      worlds.forEach(Communicator::close);
      assertThat(items).as("items done, of 32 a rank").hasValueBetween(1, 2);
    }
  }

  private static void failingForward(Communicator world, LocalAttention kernel) {
    var attention = SequenceParallelAttention.ulysses(world).withLocalAttention(kernel);
    try (var arena = TensorArena.on(world.device())) {
      Tensor x = arena.allocate(F32, 1, 8, 64, 4).fill(0);
      assertThatThrownBy(() -> attention.forwardOnly(x, x, x, attention.layout(16), CAUSAL, arena))
          .isInstanceOf(RankFailedException.class)
          .hasMessageContaining("planted");
    }
  }

  private static Tensor rows() {
    return Tensor.wrap(new float[128], 1, 16, 2, 4);
  }
}
