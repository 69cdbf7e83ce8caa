package io.github.ulysses4j.memory.io;

import io.github.ulysses4j.memory.DType;
import java.util.Arrays;
import java.util.OptionalInt;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** The format's names for element types. Each {@link DType} goes by the name of its constant. */
final class SafetensorsTypes {
  private SafetensorsTypes() {}

  static @Nullable DType dtypeOf(String type) {
    for (DType dtype : DType.values()) {
      if (dtype.name().equals(type)) {
        return dtype;
      }
    }
    return null;
  }

  /** Returns the width of an element, unless the type is unknown. */
  static OptionalInt bitsOf(String type) {
    DType dtype = dtypeOf(type);
    if (dtype != null) {
      return OptionalInt.of(dtype.byteSize() * Byte.SIZE);
    }
    return switch (type) {
      case "F4" -> OptionalInt.of(4);
      case "F6_E2M3", "F6_E3M2" -> OptionalInt.of(6);
      case "I8", "F8_E4M3", "F8_E5M2", "F8_E8M0", "F8_E4M3FNUZ", "F8_E5M2FNUZ" -> OptionalInt.of(8);
      case "I16", "U16" -> OptionalInt.of(16);
      case "U32" -> OptionalInt.of(32);
      case "U64", "C64" -> OptionalInt.of(64);
      default -> OptionalInt.empty();
    };
  }

  /** Lists the types that a tensor can have. */
  static String readable() {
    return Arrays.stream(DType.values()).map(DType::name).collect(Collectors.joining(", "));
  }
}
