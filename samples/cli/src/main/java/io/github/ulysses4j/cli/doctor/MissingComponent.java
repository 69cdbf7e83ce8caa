package io.github.ulysses4j.cli.doctor;

import io.github.ulysses4j.cli.console.JsonOutput;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Something that this machine lacks, and how to get it. */
record MissingComponent(String what, String remedy) {
  Map<String, @Nullable Object> json() {
    var json = JsonOutput.object();
    json.put("what", what);
    json.put("remedy", remedy);
    return json;
  }
}
