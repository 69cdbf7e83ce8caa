package io.github.ulysses4j.djl;

import ai.djl.engine.Engine;
import org.junit.jupiter.api.extension.BeforeAllCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/** Starts DJL offline, with tracking off and a fixed seed. */
final class OfflineDjl implements BeforeAllCallback {
  @Override
  public void beforeAll(ExtensionContext context) {
    // Maven sets these through the environment. This covers a run from an IDE.
    System.setProperty("OPT_OUT_TRACKING", "true");
    System.setProperty("ai.djl.offline", "true");
    Engine.getInstance().setRandomSeed(1);
  }
}
