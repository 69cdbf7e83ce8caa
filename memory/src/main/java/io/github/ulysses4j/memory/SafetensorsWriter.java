package io.github.ulysses4j.memory;

import static io.github.ulysses4j.memory.SafetensorsHeader.MAX_AXES;
import static io.github.ulysses4j.memory.SafetensorsHeader.MAX_BYTES;
import static io.github.ulysses4j.memory.SafetensorsHeader.METADATA_KEY;
import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import io.github.ulysses4j.memory.internal.AtomicFile;
import io.github.ulysses4j.memory.internal.FileMessages;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.channels.WritableByteChannel;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;

/** Lays tensors out as a safetensors file. */
final class SafetensorsWriter {
  /** The most memory that a write takes beside its header, whatever the tensors' sizes. */
  static final long STAGING_BYTES = 4 << 20;

  private static final JsonFactory JSON = new JsonFactory();

  /** The data starts on a multiple of 8, so wider types first leaves every tensor aligned. */
  private static final Comparator<Item> FILE_ORDER =
      Comparator.comparingInt((Item item) -> -item.tensor().dtype().byteSize())
          .thenComparing(Item::name);

  private SafetensorsWriter() {}

  /** A tensor that is held from before the file is made until it is written. */
  private record Item(String name, Tensor.Lease lease) {
    Tensor tensor() {
      return lease.tensor();
    }
  }

  static void write(Path path, Map<String, Tensor> tensors, Map<String, String> metadata)
      throws IOException {
    List<Item> items = new ArrayList<>();
    try (Arena arena = Arena.ofShared()) {
      tensors.forEach(
          (name, tensor) -> {
            check(name, tensor);
            items.add(new Item(name, tensor.retain()));
          });
      items.sort(FILE_ORDER);
      ByteBuffer header = header(items, metadata);
      long largest = items.stream().mapToLong(item -> item.tensor().byteSize()).max().orElse(0);
      MemorySegment staging = arena.allocate(Math.min(largest, STAGING_BYTES), Long.BYTES);
      AtomicFile.replace(
          path,
          channel -> {
            writeFully(channel, header);
            for (Item item : items) {
              writeElements(channel, item.tensor(), staging);
            }
          });
    } finally {
      items.forEach(item -> item.lease().close());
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

  /** Returns the length, the JSON and its padding. */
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

  /** Writes in row-major order, splitting the outermost axis until a piece fits the buffer. */
  private static void writeElements(
      WritableByteChannel channel, Tensor tensor, MemorySegment staging) throws IOException {
    if (tensor.byteSize() <= staging.byteSize()) {
      Tensor.wrap(staging, tensor.dtype(), tensor.shape()).copyFrom(tensor);
      writeFully(channel, staging.asSlice(0, tensor.byteSize()).asByteBuffer());
      return;
    }
    long rows = tensor.size(0);
    long rowsThatFit = staging.byteSize() / (tensor.byteSize() / rows);
    for (long row = 0; row < rows; row += Math.max(1, rowsThatFit)) {
      Tensor piece =
          rowsThatFit == 0
              ? tensor.select(0, row)
              : tensor.slice(0, row, Math.min(rowsThatFit, rows - row));
      writeElements(channel, piece, staging);
    }
  }

  private static void writeFully(WritableByteChannel channel, ByteBuffer bytes) throws IOException {
    while (bytes.hasRemaining()) {
      channel.write(bytes);
    }
  }
}
