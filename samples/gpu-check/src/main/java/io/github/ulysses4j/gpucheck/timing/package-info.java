/**
 * The timing harness. A {@code Race} takes each {@code Point} of the {@code Grid} to every {@code
 * Contestant} in turn. Ours are JVMs that run {@code TimingMain}, one for each {@code Variant} of
 * the kernels; the peers are Python processes that answer the same requests.
 */
@NullMarked
package io.github.ulysses4j.gpucheck.timing;

import org.jspecify.annotations.NullMarked;
