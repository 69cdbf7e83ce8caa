/** Files: the safetensors format, and writing a file atomically. */
@NullMarked
package io.github.ulysses4j.memory.io;

import org.jspecify.annotations.NullMarked;
