package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.bindings.testing.NeedsGpu;
import org.junit.jupiter.api.Tag;

/** The same merges on sm_90. */
@Tag("hopper")
@NeedsGpu(hopper = true)
class HopperMergeTest extends CudaMergeTest {}
