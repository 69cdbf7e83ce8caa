/**
 * {@code ulysses doctor}: reports what this machine has and lacks. Start at {@code DoctorCommand}.
 */
@NullMarked
package io.github.ulysses4j.cli.doctor;

import org.jspecify.annotations.NullMarked;
