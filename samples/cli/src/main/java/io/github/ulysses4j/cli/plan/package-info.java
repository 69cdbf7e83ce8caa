/**
 * {@code ulysses plan}: predicts a training step without running it. Start at {@code PlanCommand},
 * which makes a {@code PlanPrediction} and prints it as text or JSON.
 */
@NullMarked
package io.github.ulysses4j.cli.plan;

import org.jspecify.annotations.NullMarked;
