/**
 * The steps that pass or fail: JUnit classes, with or without compute-sanitizer, and commands.
 * Start with {@link BundleSteps}, which lists them.
 */
@NullMarked
package io.github.ulysses4j.gpucheck.step;

import org.jspecify.annotations.NullMarked;
