/**
 * Tensors outside the Java heap. Start with {@link Tensor}, a shape and an element type over
 * borrowed memory. A {@link TensorArena} owns that memory, and takes it from the {@link MemoryPool}
 * of a {@link Device}; closing the arena invalidates every tensor over it. {@link Tensor#wrap}
 * borrows a caller's memory instead, and {@link Safetensors} maps and writes files of tensors. A
 * {@link CudaDevice} holds tensors on a GPU, and queues the same operations there.
 *
 * {@snippet :
 * try (var arena = TensorArena.on(Device.cpu())) {
 *   Tensor qkv = arena.allocate(DType.BF16, 1, 4096, 3, 8, 64).fill(0);
 *   Tensor q = qkv.select(2, 0); // [1, 4096, 8, 64], a view
 * }
 * }
 */
@NullMarked
package io.github.ulysses4j.memory;

import org.jspecify.annotations.NullMarked;
