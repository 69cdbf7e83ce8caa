package io.github.ulysses4j.collectives.transport;

import static io.github.ulysses4j.collectives.Fixtures.failureOf;
import static io.github.ulysses4j.collectives.Fixtures.vector;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.MemoryLimitException;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ArgumentChecksTest {
  private final Device device = Device.openCpu();
  private final Communicator alone = Communicator.alone(device);
  private final Tensor two = Tensor.wrap(new float[2], 2);
  private final Tensor three = Tensor.wrap(new float[3], 3);

  @Test
  void refusesAListOfTheWrongLength() {
    assertRefused(
        () -> alone.allToAll(List.of(two, two), List.of(two)),
        "allToAll got 2 send views, but it needs one for each of the 1 ranks");
  }

  @ParameterizedTest
  @ValueSource(ints = {-1, 1})
  void refusesAPeerOutsideTheGroup(int peer) {
    assertRefused(
        () -> alone.exchange(new Transfers().send(peer, two)),
        "exchange got peer %d, but the ranks are 0 to 0".formatted(peer));
  }

  @Test
  void refusesASendToItselfWithNoReceive() {
    assertRefused(
        () -> alone.exchange(new Transfers().send(0, two)),
        "sends 1 views to its own rank and receives 0");
  }

  @Test
  void refusesAnOwnPartOfAnotherShape() {
    assertRefused(
        () -> alone.reduceScatter(List.of(two), three),
        "reduceScatter sends f32[2] to its own rank, which receives it as f32[3]");
  }

  @Test
  void refusesToReceiveIntoReadOnlyMemory() {
    Tensor readOnly = Tensor.wrap(two.segment().asReadOnly(), DType.F32, 2);
    assertRefused(() -> alone.allGather(two, List.of(readOnly)), "cannot receive into f32[2]");
  }

  @Test
  void refusesARootOutsideTheGroup() {
    assertRefused(
        () -> alone.broadcastBytes(new byte[1], 1),
        "broadcastBytes got root 1, but the ranks are 0 to 0");
  }

  @Test
  void refusesToSumBooleans() {
    Tensor flags = Tensor.wrap(MemorySegment.ofArray(new byte[2]), DType.BOOL, 2);
    assertRefused(() -> alone.allReduce(flags), "bool[2], but only numbers have a sum");
  }

  @Test
  void refusesAClosedTensorAndLetsGoOfTheOthers() {
    try (var arena = TensorArena.on(device)) {
      Tensor open = vector(arena, 2);
      Tensor closed = vector(arena, 2);
      arena.release(closed);
      assertThatIllegalStateException()
          .isThrownBy(() -> alone.allGather(open, List.of(closed)))
          .withMessageContaining("is closed");
    }
    assertThat(device.memory().liveBytes()).isZero();
  }

  @Test
  void scratchBeyondTheMemoryLimitFailsTheWorld() {
    device.memory().setLimit(1024);
    Tensor strided = Tensor.wrap(new float[10_000], 100, 100).transpose(0, 1);
    assertThatThrownBy(() -> alone.allReduce(strided)).isInstanceOf(MemoryLimitException.class);
    assertThat(failureOf(alone::barrier)).hasCauseInstanceOf(MemoryLimitException.class);
  }

  private void assertRefused(Runnable call, String words) {
    assertThatIllegalArgumentException().isThrownBy(call::run).withMessageContaining(words);
    assertThat(failureOf(alone::barrier)).hasMessageContaining(words);
  }
}
