/** The steps that pass or fail: test classes, the same under compute-sanitizer, and commands. */
@NullMarked
package io.github.ulysses4j.gpucheck.suite;

import org.jspecify.annotations.NullMarked;
