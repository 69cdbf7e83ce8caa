package io.github.ulysses4j.memory.io;

import static io.github.ulysses4j.memory.io.SafetensorsHeader.MAX_AXES;
import static io.github.ulysses4j.memory.io.SafetensorsHeader.MAX_BYTES;
import static io.github.ulysses4j.memory.io.SafetensorsHeader.METADATA_KEY;
import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import io.github.ulysses4j.memory.Safetensors.Source;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.internal.LeaseGroup;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.channels.WritableByteChannel;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;

/** Writes tensors as a safetensors file. */
public final class SafetensorsWriter {
  /** The most memory that a write takes beside its header, whatever the tensors' sizes. */
  static final long STAGING_BYTES = 4 << 20;

  private static final JsonFactory JSON = new JsonFactory();

  /** The data starts on a multiple of 8, so wider types first leaves every tensor aligned. */
  private static final Comparator<Item> FILE_ORDER =
      Comparator.comparingInt((Item item) -> -item.tensor().dtype().byteSize())
          .thenComparing(Item::name);

  private SafetensorsWriter() {}

  /** Only the tensor's type and shape are read. */
  private record Item(String name, Tensor tensor) {}

  /** Holds every tensor open from before the file is created until it is written. */
  public static void write(Path path, Map<String, Tensor> tensors, Map<String, String> metadata)
      throws IOException {
    try (var leases = new LeaseGroup()) {
      var held = new HashMap<String, Tensor>();
      tensors.forEach(
          (name, tensor) -> {
            check(name, tensor);
            held.put(name, leases.hold(tensor));
          });
      Source copy =
          (name, start, piece) -> {
            Tensor part = Objects.requireNonNull(held.get(name));
            for (int axis = 0; axis < start.length; axis++) {
              part = part.slice(axis, start[axis], piece.size(axis));
            }
            piece.copyFrom(part);
          };
      write(path, held, metadata, copy);
    }
  }

  public static void write(
      Path path, Map<String, Tensor> shapes, Map<String, String> metadata, Source source)
      throws IOException {
    shapes.forEach(SafetensorsWriter::check);
    List<Item> items = new ArrayList<>();
    shapes.forEach((name, tensor) -> items.add(new Item(name, tensor)));
    items.sort(FILE_ORDER);
    ByteBuffer header = header(items, metadata);
    long largest = items.stream().mapToLong(item -> item.tensor().byteSize()).max().orElse(0);
    try (Arena arena = Arena.ofShared()) {
      MemorySegment staging = arena.allocate(Math.min(largest, STAGING_BYTES), Long.BYTES);
      FileReplacement.replace(
          path,
          channel -> {
            writeFully(channel, header);
            for (Item item : items) {
              Tensor whole = item.tensor();
              new Pieces(item, source, staging, channel).write(new long[whole.axes()], whole, 0);
            }
          });
    }
  }

  private static void check(String name, Tensor tensor) {
    checkText(name, "tensor name");
    Objects.requireNonNull(tensor, () -> "Tensor " + FileMessages.quote(name) + " is null.");
    if (name.equals(METADATA_KEY)) {
      throw new IllegalArgumentException(
          "A tensor is named %s, but the format reserves that name. Rename it.".formatted(name));
    }
    if (tensor.axes() > MAX_AXES) {
      throw new IllegalArgumentException(
          "Tensor %s has %d axes, but the limit is %d. Reshape it."
              .formatted(FileMessages.quote(name), tensor.axes(), MAX_AXES));
    }
  }

  private static void checkText(String text, String role) {
    Objects.requireNonNull(text, () -> "A " + role + " is null.");
    if (!UTF_8.newEncoder().canEncode(text)) {
      throw new IllegalArgumentException(
          "The %s %s has half a surrogate pair, which UTF-8 cannot hold. Remove it."
              .formatted(role, FileMessages.quote(text)));
    }
  }

  /** Returns the file's start: the header's length, its JSON, and padding to a multiple of 8. */
  private static ByteBuffer header(List<Item> items, Map<String, String> metadata)
      throws IOException {
    var text = new ByteArrayOutputStream();
    try (JsonGenerator json = JSON.createGenerator(text)) {
      json.writeStartObject();
      if (!metadata.isEmpty()) {
        writeMetadata(json, metadata);
      }
      long start = 0;
      for (Item item : items) {
        Tensor tensor = item.tensor();
        long end = Math.addExact(start, tensor.byteSize());
        json.writeObjectFieldStart(item.name());
        json.writeStringField("dtype", tensor.dtype().name());
        json.writeFieldName("shape");
        json.writeArray(tensor.shape(), 0, tensor.axes());
        json.writeFieldName("data_offsets");
        json.writeArray(new long[] {start, end}, 0, 2);
        json.writeEndObject();
        start = end;
      }
      json.writeEndObject();
    }
    while (text.size() % Long.BYTES != 0) {
      text.write(' ');
    }
    if (text.size() > MAX_BYTES) {
      throw new IllegalArgumentException(
          "The header takes %d bytes, but the limit is %d. Write several files, or less metadata."
              .formatted(text.size(), MAX_BYTES));
    }
    ByteBuffer header = ByteBuffer.allocate(Long.BYTES + text.size()).order(LITTLE_ENDIAN);
    return header.putLong(text.size()).put(text.toByteArray()).flip();
  }

  private static void writeMetadata(JsonGenerator json, Map<String, String> metadata)
      throws IOException {
    metadata.forEach(
        (key, value) -> {
          checkText(key, "metadata key");
          checkText(value, "metadata value");
        });
    json.writeObjectFieldStart(METADATA_KEY);
    for (var entry : new TreeMap<>(metadata).entrySet()) {
      json.writeStringField(entry.getKey(), entry.getValue());
    }
    json.writeEndObject();
  }

  /** Writes one tensor through the staging buffer. */
  private record Pieces(
      Item item, Source source, MemorySegment staging, WritableByteChannel channel) {
    /** Keeps row-major order, by splitting the outermost axis until a part fits the buffer. */
    void write(long[] start, Tensor part, int axis) throws IOException {
      if (part.elementCount() == 0) {
        return;
      }
      if (part.byteSize() <= staging.byteSize()) {
        source.fill(item.name(), start, Tensor.wrap(staging, part.dtype(), part.shape()));
        writeFully(channel, staging.asSlice(0, part.byteSize()).asByteBuffer());
        return;
      }
      long rows = part.size(axis);
      long step = Math.max(1, staging.byteSize() / (part.byteSize() / rows));
      for (long row = 0; row < rows; row += step) {
        long[] from = start.clone();
        from[axis] = row;
        write(from, part.slice(axis, row, Math.min(step, rows - row)), axis + 1);
      }
    }
  }

  private static void writeFully(WritableByteChannel channel, ByteBuffer bytes) throws IOException {
    while (bytes.hasRemaining()) {
      channel.write(bytes);
    }
  }
}
