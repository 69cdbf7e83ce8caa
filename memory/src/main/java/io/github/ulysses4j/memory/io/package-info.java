/**
 * Files. {@link SafetensorsParser} and {@link SafetensorsWriter} implement the safetensors format,
 * and {@link FileReplacement} replaces files atomically.
 */
@NullMarked
package io.github.ulysses4j.memory.io;

import org.jspecify.annotations.NullMarked;
