/**
 * The steps that pass or fail: JUnit classes, with or without compute-sanitizer, and commands.
 * Start with {@link Steps}, which lists them.
 */
@NullMarked
package io.github.ulysses4j.gpucheck.suite;

import org.jspecify.annotations.NullMarked;
