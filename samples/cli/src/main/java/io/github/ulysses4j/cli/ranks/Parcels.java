package io.github.ulysses4j.cli.ranks;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectInputFilter;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.io.Serializable;
import java.io.UncheckedIOException;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;

/** Carries small values to and from rank 0, as bytes whose length only their sender knows. */
final class Parcels {
  private static final ObjectInputFilter PLAIN_DATA =
      ObjectInputFilter.Config.createFilter("io.github.ulysses4j.**;java.lang.*;java.util.*;!*");

  private Parcels() {}

  static byte[] pack(Serializable value) {
    var bytes = new ByteArrayOutputStream();
    try (var out = new ObjectOutputStream(bytes)) {
      out.writeObject(value);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return bytes.toByteArray();
  }

  static Object unpack(byte[] parcel) {
    try (var in = new ObjectInputStream(new ByteArrayInputStream(parcel))) {
      in.setObjectInputFilter(PLAIN_DATA);
      return in.readObject();
    } catch (IOException | ClassNotFoundException e) {
      throw new IllegalStateException("Another rank runs another version of this program", e);
    }
  }

  /** Returns every rank's bytes on rank 0, and an empty list elsewhere. */
  static List<byte[]> gather(Communicator world, byte[] mine) {
    int[] lengths = new int[world.rank() == 0 ? world.size() : 0];
    var headers = new Transfers().send(0, wrap(new int[] {mine.length}));
    for (int rank = 0; rank < lengths.length; rank++) {
      headers.receive(rank, wrap(lengths).slice(0, rank, 1));
    }
    world.allToAll(headers).await();

    var parcels = new ArrayList<byte[]>();
    var bodies = new Transfers().send(0, wrap(mine));
    for (int rank = 0; rank < lengths.length; rank++) {
      parcels.add(new byte[lengths[rank]]);
      bodies.receive(rank, wrap(parcels.getLast()));
    }
    world.allToAll(bodies).await();
    return parcels;
  }

  /** Returns rank 0's bytes on every rank. */
  static byte[] broadcast(Communicator world, byte[] mine) {
    int[] length = {mine.length};
    world.broadcast(wrap(length), 0).await();
    byte[] parcel = world.rank() == 0 ? mine : new byte[length[0]];
    world.broadcast(wrap(parcel), 0).await();
    return parcel;
  }

  private static Tensor wrap(int[] values) {
    return Tensor.wrap(MemorySegment.ofArray(values), DType.I32, values.length);
  }

  private static Tensor wrap(byte[] values) {
    return Tensor.wrap(MemorySegment.ofArray(values), DType.U8, values.length);
  }
}
