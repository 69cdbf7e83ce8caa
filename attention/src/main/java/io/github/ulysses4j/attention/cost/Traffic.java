package io.github.ulysses4j.attention.cost;

/**
 * What one rank moves over one kind of link, in one direction, in one exchange.
 *
 * @param largest the most bytes of any one peer
 */
record Traffic(double bytes, double largest, int peers) {
  static final Traffic NONE = new Traffic(0, 0, 0);

  /** Adds peers that each take this many bytes. */
  Traffic plus(double bytesEach, int count) {
    return bytesEach == 0 || count == 0
        ? this
        : new Traffic(bytes + bytesEach * count, Math.max(largest, bytesEach), peers + count);
  }

  /** Links are full duplex, so the busier direction sets the time. */
  static Traffic busier(Traffic sent, Traffic received) {
    Traffic busier = sent.bytes >= received.bytes ? sent : received;
    return new Traffic(busier.bytes, Math.max(sent.largest, received.largest), busier.peers);
  }
}
