/**
 * {@code ulysses generate} and {@code ulysses eval}. Start at {@code GenerateCommand} or {@code
 * EvalCommand}. Both load the model and its KV cache through {@code Inference}.
 */
@NullMarked
package io.github.ulysses4j.cli.infer;

import org.jspecify.annotations.NullMarked;
