package io.github.ulysses4j.cli;

/** Something that this machine lacks, and how to get it. */
record Missing(String what, String remedy) {}
