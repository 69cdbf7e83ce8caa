package io.github.ulysses4j.cli.ranks;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectInputFilter;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.io.Serializable;
import java.io.UncheckedIOException;

/** Turns the small values that ranks share into bytes, and back. */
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
}
