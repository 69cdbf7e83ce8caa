package io.github.ulysses4j.cli.console;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.io.StringReader;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.Base64;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Properties;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * A self-contained HTML page with charts. All variable content is in one block of JSON, which the
 * scripts insert as text only. The Content-Security-Policy allows those scripts and no network
 * request.
 */
public final class ChartPage {
  private static final Pattern SLOT = Pattern.compile("\\{\\{(\\w+)}}");
  private static final String WEBJAR = "/META-INF/maven/org.webjars.npm/echarts/pom.properties";

  private ChartPage() {}

  /** Fills a template with the charting library, some scripts and their data. */
  public static String of(String template, List<String> scripts, Map<String, ?> data)
      throws IOException {
    var webjar = new Properties();
    webjar.load(new StringReader(resource(WEBJAR)));
    String folder = "/META-INF/resources/webjars/echarts/" + webjar.getProperty("version") + "/";
    String library = resource(folder + "dist/echarts.min.js");
    String licences =
        String.join(
            "\n\n",
            resource(folder + "NOTICE"),
            resource(folder + "LICENSE"),
            resource(folder + "licenses/LICENSE-d3"));

    var script = new StringBuilder();
    for (String name : scripts) {
      script.append(resource(name));
    }
    String style = resource("page.css");
    // ECharts sets the fonts of its SVG in style attributes.
    String policy =
        "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:;"
            + " style-src %s; style-src-attr 'unsafe-inline'; script-src %s %s"
                .formatted(hash(style), hash(library), hash(script.toString()));
    var withLicences = new LinkedHashMap<String, @Nullable Object>(data);
    withLicences.put("licences", licences);
    // With no "<" in it, the data can neither end its element nor open a comment.
    String block = JsonOutput.format(withLicences).replace("<", "\\u003c");

    Map<String, String> slots =
        Map.of(
            "policy", policy,
            "style", style,
            "library", library,
            "script", script.toString(),
            "data", block);
    return SLOT.matcher(resource(template))
        .replaceAll(
            slot -> Matcher.quoteReplacement(Objects.requireNonNull(slots.get(slot.group(1)))));
  }

  /**
   * Reads a resource with its line ends normalized, as a browser does before it hashes a script.
   */
  private static String resource(String name) throws IOException {
    String path = name.startsWith("/") ? name : "/io/github/ulysses4j/cli/" + name;
    try (InputStream in = ChartPage.class.getResourceAsStream(path)) {
      if (in == null) {
        throw new IOException("This installation lacks %s. Build it again.".formatted(name));
      }
      return new String(in.readAllBytes(), UTF_8).replaceAll("\r\n?", "\n");
    }
  }

  private static String hash(String source) {
    try {
      byte[] digest = MessageDigest.getInstance("SHA-256").digest(source.getBytes(UTF_8));
      return "'sha256-" + Base64.getEncoder().encodeToString(digest) + "'";
    } catch (NoSuchAlgorithmException e) {
      throw new IllegalStateException("Every Java has SHA-256", e);
    }
  }
}
