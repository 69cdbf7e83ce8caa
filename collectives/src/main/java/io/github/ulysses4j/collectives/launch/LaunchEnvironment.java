package io.github.ulysses4j.collectives.launch;

import io.github.ulysses4j.bindings.mpi.MpiFamily;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/**
 * This process's place in a job, as its launcher's environment variables give it.
 *
 * @param mpiFamilies the MPI libraries that could work under this launcher, the most likely first
 * @param job a name that distinguishes this job from others that run at the same time
 * @param directory where the ranks meet
 */
public record LaunchEnvironment(
    Launcher launcher,
    int rank,
    int size,
    int localRank,
    int localSize,
    List<MpiFamily> mpiFamilies,
    String job,
    Path directory) {
  static final String DIRECTORY_VARIABLE = "ULYSSES4J_RENDEZVOUS_DIR";

  private static final Pattern TASKS_PER_NODE =
      Pattern.compile("([0-9]{1,9})(?:\\(x([0-9]{1,9})\\))?");

  /**
   * The launchers, in the order in which they are tried. Slurm is last because the others may run
   * inside one of its steps. Slurm is recognised by the step's task count, because a batch script
   * has its other variables too and is not a rank.
   */
  public enum Launcher {
    TORCHRUN("RANK", "WORLD_SIZE", "LOCAL_RANK"),
    OPEN_MPI("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    MPICH("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"),
    SRUN("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID");

    private final String rank;
    private final String size;
    private final String localRank;

    Launcher(String rank, String size, String localRank) {
      this.rank = rank;
      this.size = size;
      this.localRank = localRank;
    }

    public boolean isMpi() {
      return this == OPEN_MPI || this == MPICH;
    }

    /** Scripts often set WORLD_SIZE, and srun can set PMI_SIZE, but neither sets a local rank. */
    private boolean started(Map<String, String> variables) {
      return switch (this) {
        case TORCHRUN -> variables.containsKey(size) && variables.containsKey(localRank);
        case MPICH -> variables.containsKey(localRank);
        case OPEN_MPI, SRUN -> variables.containsKey(size);
      };
    }
  }

  /** Returns nothing if no launcher started this process. */
  public static Optional<LaunchEnvironment> from(Map<String, String> variables) {
    return Arrays.stream(Launcher.values())
        .filter(launcher -> launcher.started(variables))
        .findFirst()
        // A WORLD_SIZE above 1 without torchrun's other variables is read, and so refused.
        // Otherwise each process would silently run alone.
        .or(
            () ->
                Optional.of(Launcher.TORCHRUN)
                    .filter(it -> !variables.getOrDefault(it.size, "1").equals("1")))
        .map(launcher -> read(launcher, variables));
  }

  /** Returns the GPU of this rank. A launcher that binds GPUs shows each process only its own. */
  public int gpuAmong(int count) {
    if (count > 1 && localRank >= count) {
      throw new IllegalStateException(
          "%s is %d, but this process sees %d GPUs. Start at most one process for each GPU."
              .formatted(launcher.localRank, localRank, count));
    }
    return count == 1 ? 0 : localRank;
  }

  private static LaunchEnvironment read(Launcher launcher, Map<String, String> variables) {
    int size = number(variables, launcher.size, 1, Integer.MAX_VALUE);
    int rank = number(variables, launcher.rank, 0, size - 1);
    int localRank = number(variables, launcher.localRank, 0, size - 1);
    boolean slurm = launcher == Launcher.SRUN;
    String job =
        slurm
            ? "srun-" + join(variables, "SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT")
            // A node's own restart count can lag, so it is left out.
            : "torchrun-" + join(variables, "TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT");
    boolean oneHost =
        slurm
            ? "1".equals(variables.get("SLURM_STEP_NUM_NODES"))
            : String.valueOf(size).equals(variables.get("LOCAL_WORLD_SIZE"));
    String usual = System.getProperty(oneHost ? "java.io.tmpdir" : "user.dir");
    Path directory = Path.of(variables.getOrDefault(DIRECTORY_VARIABLE, usual));
    int localSize = localSize(launcher, variables, size);
    List<MpiFamily> mpi = mpiFamilies(launcher, variables);
    return new LaunchEnvironment(launcher, rank, size, localRank, localSize, mpi, job, directory);
  }

  private static int localSize(Launcher launcher, Map<String, String> variables, int size) {
    String name =
        switch (launcher) {
          case TORCHRUN -> "LOCAL_WORLD_SIZE";
          case OPEN_MPI -> "OMPI_COMM_WORLD_LOCAL_SIZE";
          case MPICH -> "MPI_LOCALNRANKS";
          case SRUN -> "SLURM_STEP_TASKS_PER_NODE";
        };
    if (!variables.containsKey(name)) {
      return size;
    }
    if (launcher != Launcher.SRUN) {
      return number(variables, name, 1, size);
    }
    // Slurm lists the tasks of each node, as in "2(x3),1".
    long node =
        variables.containsKey("SLURM_NODEID") ? number(variables, "SLURM_NODEID", 0, size - 1) : 0;
    Matcher run = TASKS_PER_NODE.matcher(variables.get(name));
    while (run.find()) {
      node -= run.group(2) == null ? 1 : Integer.parseInt(run.group(2));
      if (node < 0) {
        return Math.clamp(Integer.parseInt(run.group(1)), 1, size);
      }
    }
    return size;
  }

  /** Under srun, MPICH speaks either kind of PMI, and Open MPI only PMIx. */
  private static List<MpiFamily> mpiFamilies(Launcher launcher, Map<String, String> variables) {
    return switch (launcher) {
      case TORCHRUN -> List.of();
      case OPEN_MPI -> List.of(MpiFamily.OPEN_MPI);
      case MPICH -> List.of(MpiFamily.MPICH);
      case SRUN ->
          variables.containsKey("PMIX_RANK")
              ? List.of(MpiFamily.OPEN_MPI, MpiFamily.MPICH)
              : variables.containsKey("PMI_RANK") ? List.of(MpiFamily.MPICH) : List.of();
    };
  }

  private static String join(Map<String, String> variables, String... names) {
    return Arrays.stream(names)
        .filter(variables::containsKey)
        .map(variables::get)
        .collect(Collectors.joining("-"));
  }

  private static int number(Map<String, String> variables, String name, int least, int most) {
    String text = variables.get(name);
    if (text != null && text.strip().matches("[0-9]{1,9}")) {
      int value = Integer.parseInt(text.strip());
      if (value >= least && value <= most) {
        return value;
      }
    }
    throw new IllegalStateException(
        ("The variable %s is %s, but it must be a whole number %s."
                + " Start the job with its launcher, or unset the launcher's variables to run alone.")
            .formatted(
                name,
                text == null ? "not set" : '"' + text + '"',
                most == Integer.MAX_VALUE
                    ? "of at least " + least
                    : "from %d to %d".formatted(least, most)));
  }
}
