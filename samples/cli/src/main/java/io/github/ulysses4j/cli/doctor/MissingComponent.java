package io.github.ulysses4j.cli.doctor;

/** Something that this machine lacks, and how to get it. */
record MissingComponent(String what, String remedy) {}
