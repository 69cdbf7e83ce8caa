/**
 * Communication between ranks. {@link Ranks} starts ranks as threads, and gives each a {@link
 * Communicator}; {@link Processes} joins ranks that are processes, over MPI, NCCL or a caller's
 * {@link Link}. A collective returns a {@link Handle} to wait on, and a {@link Meter} says what it
 * cost. When one rank fails, every rank gets a {@link RankFailedException} that names it.
 *
 * <p>A {@link RankMesh} divides ranks among kinds of parallelism, {@link ShardedParameters} divides
 * a model's state among them, and a {@link Trace} shows where their time went.
 *
 * <p>The caller owns its tensors; a collective only keeps their memory out of the pool until it is
 * done.
 *
 * {@snippet :
 * List<Float> sums = Ranks.call(4, world -> {
 *   float[] value = {world.rank()};
 *   world.allReduce(Tensor.wrap(value, 1)).await();
 *   return value[0]; // 6 on every rank
 * });
 * }
 */
@NullMarked
package io.github.ulysses4j.collectives;

import org.jspecify.annotations.NullMarked;
