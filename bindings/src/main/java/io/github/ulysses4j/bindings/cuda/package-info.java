/**
 * The CUDA driver API. {@link Cuda} lists the {@link Gpu}s, and a {@link CudaContext} on one of
 * them creates streams, events, memory and modules.
 *
 * <p>Each object knows its context, so calls work from any thread, virtual ones included, and leave
 * that thread's current context as it was. Whoever creates an object closes it; closing a context
 * closes whatever is left. The garbage collector frees nothing.
 *
 * {@snippet :
 * try (var context = CudaContext.retainPrimary(Cuda.device(0));
 *     var stream = context.createStream();
 *     var buffer = context.allocate(1024)) {
 *   stream.fillInts(buffer.address(), 7, 256);
 *   int[] sevens = new int[256];
 *   stream.download(MemorySegment.ofArray(sevens), buffer.address());
 * }
 * }
 */
@NullMarked
package io.github.ulysses4j.bindings.cuda;

import org.jspecify.annotations.NullMarked;
