/** Reads Hugging Face model folders. Start with {@link ModelFolder}. */
@NullMarked
package io.github.ulysses4j.transformer.files;

import org.jspecify.annotations.NullMarked;
