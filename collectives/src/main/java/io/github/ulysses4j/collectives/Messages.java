package io.github.ulysses4j.collectives;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;

/** Blocking messages of numbers and text between two ranks, metered as auxiliary bytes. */
record Messages(Communicator group, int peer) {
  void send(long... numbers) {
    send(Tensor.wrap(MemorySegment.ofArray(numbers), DType.I64, numbers.length));
  }

  long[] receive(int count) {
    long[] numbers = new long[count];
    receive(Tensor.wrap(MemorySegment.ofArray(numbers), DType.I64, count));
    return numbers;
  }

  void sendText(String text) {
    byte[] bytes = text.getBytes(UTF_8);
    send(bytes.length);
    if (bytes.length > 0) {
      send(wrap(bytes));
    }
  }

  String receiveText() {
    byte[] bytes = new byte[Math.toIntExact(receive(1)[0])];
    if (bytes.length > 0) {
      receive(wrap(bytes));
    }
    return new String(bytes, UTF_8);
  }

  private void send(Tensor view) {
    group.exchange(new Transfers().sendAuxiliary(peer, view)).await();
  }

  private void receive(Tensor view) {
    group.exchange(new Transfers().receive(peer, view)).await();
  }

  private static Tensor wrap(byte[] bytes) {
    return Tensor.wrap(MemorySegment.ofArray(bytes), DType.U8, bytes.length);
  }
}
