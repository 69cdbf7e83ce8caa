/**
 * Predicts a strategy's memory, traffic and time, and measures the hardware that a prediction
 * needs.
 *
 * <p>No strategy has a formula here. {@link io.github.ulysses4j.attention.cost.DryRun} runs the
 * real program on tensors without data. {@link io.github.ulysses4j.attention.cost.StepMemory}
 * counts what it allocates, and {@link io.github.ulysses4j.attention.cost.PricingContext} gives
 * each kernel call and each exchange a time.
 */
@NullMarked
package io.github.ulysses4j.attention.cost;

import org.jspecify.annotations.NullMarked;
