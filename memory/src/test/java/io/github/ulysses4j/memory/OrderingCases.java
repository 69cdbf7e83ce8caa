package io.github.ulysses4j.memory;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The part of {@link DeviceContract} about events, the communication stream and batched copies. */
@Timeout(60)
abstract class OrderingCases {
  private final Supplier<TensorArena> arenas;

  OrderingCases(Supplier<TensorArena> arenas) {
    this.arenas = arenas;
  }

  @Test
  void eventsOrderTheTwoStreams() {
    TensorArena arena = arenas.get();
    Device side = arena.device().communication();
    Tensor tensor = arena.allocate(F32, 3).fill(1);
    order(arena.device(), side);
    tensor.on(side).add(Tensor.wrap(new float[] {1, 2, 3}, 3));
    order(side, arena.device());
    assertThat(tensor.toFloatArray()).containsExactly(2, 3, 4);
    assertThat(side.memory()).isSameAs(arena.device().memory());
    assertThat(side.communication()).isSameAs(side);
  }

  @Test
  void aCopyFromOneStreamToTheOtherIsOrderedAgainstBoth() {
    TensorArena arena = arenas.get();
    try (var side = TensorArena.on(arena.device().communication())) {
      Tensor target = side.allocate(F32, 2);
      Tensor source = arena.allocate(F32, 2).fill(1);
      target.copyFrom(source);
      assertThat(source.fill(2).toFloatArray()).containsOnly(2);
      assertThat(target.toFloatArray()).containsOnly(1);
    }
  }

  @Test
  void anEventBecomesDoneWithoutBeingAwaited() {
    arenas.get().allocate(F32, 3).fill(1);
    try (Event event = arenas.get().device().record()) {
      while (!event.isDone()) {
        Thread.onSpinWait();
      }
      event.synchronize();
      assertThat(event.isDone()).isTrue();
    }
  }

  @Test
  void memoryClosedUnderQueuedWorkIsReusedOnlyAfterThatWork() {
    TensorArena arena = arenas.get();
    for (Device device : List.of(arena.device(), arena.device().communication())) {
      Tensor source = arena.allocate(F32, 100).fill(7);
      Tensor target = arena.allocate(BF16, 100);
      order(arena.device(), device);
      target.on(device).copyFrom(source.on(device));
      arena.release(source);
      long allocations = device.memory().systemAllocations();
      arena.allocate(F32, 100).fill(9);
      assertThat(device.memory().systemAllocations()).isEqualTo(allocations);
      arena.device().synchronize();
      assertThat(target.on(device).toFloatArray()).containsOnly(7);
    }
  }

  @Test
  void theCommunicationStreamReusesMemoryOnlyAfterItsLastUser() {
    TensorArena arena = arenas.get();
    Tensor source = arena.allocate(F32, 100).fill(7);
    Tensor copy = arena.copyOf(source);
    arena.release(source);
    try (var side = TensorArena.on(arena.device().communication())) {
      assertThat(side.allocate(F32, 100).fill(9).toFloatArray()).containsOnly(9);
    }
    assertThat(copy.toFloatArray()).containsOnly(7);
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 32, 33, 256, 300})
  void copiesManyViewsAtOnce(int views) {
    TensorArena arena = arenas.get();
    var targets = new ArrayList<Tensor>();
    var sources = new ArrayList<Tensor>();
    var expected = new ArrayList<float[]>();
    for (int view = 0; view < views; view++) {
      int length = view % 7 == 1 ? 700 : view % 5;
      float[] values = new float[2 * length];
      for (int i = 0; i < values.length; i++) {
        values[i] = (view + i) % 256;
      }
      Tensor host = Tensor.wrap(values, 2, length);
      expected.add(values);
      sources.add(view % 50 == 49 ? host : arena.copyOf(host));
      targets.add(arena.allocate(view % 40 == 39 ? BF16 : F32, 2, length + 1).slice(1, 1, length));
    }
    arena.device().copyAll(targets, sources);
    for (int view = 0; view < views; view++) {
      assertThat(targets.get(view).toFloatArray())
          .as("view %d", view)
          .isEqualTo(expected.get(view));
    }
  }

  @Test
  void refusesABatchOfCopiesThatDoNotPairUp() {
    TensorArena arena = arenas.get();
    List<Tensor> one = List.of(arena.allocate(F32, 1));
    assertThatIllegalArgumentException()
        .isThrownBy(() -> arena.device().copyAll(one, List.of()))
        .withMessageContaining("1 targets and 0 sources");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> arena.device().copyAll(one, List.of(arena.allocate(F32, 2))))
        .withMessageContaining("shapes must be equal");
  }

  private static void order(Device earlier, Device later) {
    try (Event event = earlier.record()) {
      later.waitFor(event);
    }
  }
}
