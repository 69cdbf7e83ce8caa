package io.github.ulysses4j.transformer.data;

import io.github.ulysses4j.transformer.tokenizer.Tokenizer;

/**
 * How documents are packed into rows.
 *
 * @param length the tokens in a row
 * @param keepsSamplesWhole whether labelled samples are never split, and their masks apply. It is
 *     false only for a run that began under version 1 of the data rules, to keep its losses
 */
public record PackingOptions(Tokenizer tokenizer, int length, boolean keepsSamplesWhole) {}
