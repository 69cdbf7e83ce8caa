/**
 * Starts ranks and lets them find each other. {@link RankThreads} runs ranks as threads. For
 * processes, start with {@link LaunchEnvironment}, which reads the launcher's variables. They then
 * meet through {@link MpiJob} or {@link FileRendezvous}.
 */
@NullMarked
package io.github.ulysses4j.collectives.launch;

import org.jspecify.annotations.NullMarked;
