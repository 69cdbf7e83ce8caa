/**
 * Shapes and strides. Start with {@link Geometry}, which locates a tensor's elements. {@link
 * ViewPair} and {@link MatmulOperands} carry the checked operands of an operation to a device.
 */
@NullMarked
package io.github.ulysses4j.memory.layout;

import org.jspecify.annotations.NullMarked;
