package io.github.ulysses4j.cli.doctor;

/** Something that this machine lacks, and how to get it. */
record Missing(String what, String remedy) {}
