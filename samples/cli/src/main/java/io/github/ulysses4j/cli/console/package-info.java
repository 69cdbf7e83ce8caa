/**
 * What all commands share for talking to the user: the process's streams ({@code
 * CommandEnvironment}, the place to start), option parsing ({@code Converters}), error messages and
 * exit statuses ({@code Failures}), the progress line, JSON output and report files.
 */
@NullMarked
package io.github.ulysses4j.cli.console;

import org.jspecify.annotations.NullMarked;
