/**
 * Predicts a training step, with no rank running. {@link StepCost} prices one {@link TrainingJob},
 * and {@link Planner} searches among them.
 */
@NullMarked
package io.github.ulysses4j.transformer.plan;

import org.jspecify.annotations.NullMarked;
