package io.github.ulysses4j.gpucheck.suite;

import io.github.ulysses4j.gpucheck.process.Machine;
import java.io.IOException;
import java.time.Duration;
import java.util.Optional;

/** A part of the check that runs in processes of its own, and passes or fails. */
public sealed interface Step permits Suite, MillionTokens, UsersCommand {
  /** What the name of a step ends in if it is kept to the Ampere kernels. */
  String ON_AMPERE = " on Ampere";

  String name();

  /** Tells whether it needs the whole GPU, so that no other step may run beside it. */
  boolean runsAlone();

  /** Tells whether it runs attention kernels, of the family that the library chooses. */
  boolean runsAttention();

  /** Returns the same step on the Ampere kernels, unless it would have nothing to run on them. */
  Optional<Step> onAmpere();

  SuiteResult run(Machine machine, Duration limit) throws IOException, InterruptedException;
}
