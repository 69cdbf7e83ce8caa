/**
 * Runs everything that touches a GPU in child processes, so that a hang or a crash becomes a result
 * and the check goes on. Start with {@link ChildProcesses}.
 */
@NullMarked
package io.github.ulysses4j.gpucheck.process;

import org.jspecify.annotations.NullMarked;
