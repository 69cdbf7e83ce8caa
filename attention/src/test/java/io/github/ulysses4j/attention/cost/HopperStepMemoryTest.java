package io.github.ulysses4j.attention.cost;

import io.github.ulysses4j.bindings.testing.NeedsGpu;
import org.junit.jupiter.api.Tag;

/** The same counts on sm_90, whose kernels borrow other blocks. */
@Tag("hopper")
@NeedsGpu(hopper = true)
class HopperStepMemoryTest extends CudaStepMemoryTest {}
