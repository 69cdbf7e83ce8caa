/**
 * The sequence-parallel (context-parallel) strategies. Each is one {@link
 * io.github.ulysses4j.attention.strategy.StrategyProgram} that follows its paper; start with {@code
 * Ulysses} and {@code Ring}.
 *
 * <p>A program knows neither its device nor its transport. It allocates, communicates and computes
 * only through a {@link io.github.ulysses4j.attention.strategy.PassContext}, so the same code runs
 * a pass, counts its memory and predicts its time.
 *
 * <p>In shape comments, {@code P} is the number of ranks in the group.
 */
@NullMarked
package io.github.ulysses4j.attention.strategy;

import org.jspecify.annotations.NullMarked;
