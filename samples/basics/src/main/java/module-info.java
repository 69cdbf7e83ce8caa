import org.jspecify.annotations.NullMarked;

/**
 * Short programs to learn from. Each teaches one thing, and prints a result that can be checked.
 */
@NullMarked
module io.github.ulysses4j.basics {
  requires io.github.ulysses4j.attention;
  requires io.github.ulysses4j.bindings;
  requires static org.jspecify;
}
