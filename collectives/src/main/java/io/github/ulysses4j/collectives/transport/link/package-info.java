/**
 * The transport over an ordered byte link, which is MPI or a caller's own. Start with {@link
 * LinkWorld}, whose thread runs each {@link LinkRound}. {@link PeerChannel} speaks the protocol,
 * and {@link Heartbeat} detects lost peers.
 */
@NullMarked
package io.github.ulysses4j.collectives.transport.link;

import org.jspecify.annotations.NullMarked;
