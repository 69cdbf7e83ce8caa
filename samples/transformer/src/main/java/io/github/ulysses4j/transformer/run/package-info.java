/** The training loop: reads data, takes steps and saves. Start with {@code TrainingRun}. */
@NullMarked
package io.github.ulysses4j.transformer.run;

import org.jspecify.annotations.NullMarked;
