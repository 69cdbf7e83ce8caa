/** Starts the programs that touch a GPU, so that their hangs and crashes become results. */
@NullMarked
package io.github.ulysses4j.gpucheck.process;

import org.jspecify.annotations.NullMarked;
