package io.github.ulysses4j.transformer.data;

/**
 * How documents become rows.
 *
 * @param length the tokens of a row
 * @param wholeSamples whether labelled samples stay whole and their masks apply. It is false only
 *     for a resumed run that began without these rules, whose losses they would change
 */
public record PackingOptions(Tokenizer tokenizer, int length, boolean wholeSamples) {}
