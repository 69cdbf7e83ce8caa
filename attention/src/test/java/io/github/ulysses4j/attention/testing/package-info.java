/**
 * Fixtures that the attention tests share. An {@link AttentionCase} describes a problem, and {@link
 * CaseInputs} draws its random data. {@link LocalAttentionRunner} runs it on one rank and {@link
 * ParallelRun} on several, and {@link ExpectedResults} compares the results with float64.
 */
package io.github.ulysses4j.attention.testing;
