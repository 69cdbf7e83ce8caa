/** Generates needle-in-a-haystack prompts. Start with {@code GeneratedTask}. */
@NullMarked
package io.github.ulysses4j.transformer.tasks;

import org.jspecify.annotations.NullMarked;
