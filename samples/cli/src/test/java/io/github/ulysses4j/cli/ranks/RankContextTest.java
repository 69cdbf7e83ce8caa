package io.github.ulysses4j.cli.ranks;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.SharedFailure;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.transformer.Refusal;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;

class RankContextTest {
  private static final CommandEnvironment ENV = CommandEnvironment.ofProcess(Optional.empty());

  @Test
  void oneRanksRefusalReachesAllAndClosesWhatTheOthersOpened() {
    var closed = new AtomicInteger();
    List<SharedFailure> failures =
        Ranks.call(
            4,
            world ->
                catchThrowableOfType(
                    SharedFailure.class,
                    () ->
                        new RankContext(world, ENV)
                            .failTogether(
                                () -> {
                                  Refusal.require(world.rank() < 2, "no such file");
                                  return (AutoCloseable) closed::incrementAndGet;
                                })));
    assertThat(failures).extracting(Failures::describe).containsOnly("On rank 2: no such file");
    assertThat(failures).extracting(Failures::statusOf).containsOnly(2);
    assertThat(closed).hasValue(2);
  }
}
