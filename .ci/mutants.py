#!/usr/bin/env python3
"""Mutation-tests the synchronization in the attention kernels.

It removes each barrier, wait and fence from the kernels' PTX in turn, and expects a test to fail.
harmless-mutants.txt lists those whose removal cannot change a result, each with the reason.
It runs on the emulator, with the JDK in JAVA_HOME.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from fatbins import (
    AMPERE_FAMILIES,
    DECODE_FAMILIES,
    HOPPER_FAMILIES,
    RESOURCES,
    ROOT,
    WIDE_FAMILIES,
    attention_fatbin,
    embedded_ptx,
    launch_shapes,
    needs_hopper,
)

BIAS = "bias"  # one fatbin for all types
ALL_FAMILIES = [
    *AMPERE_FAMILIES,
    *DECODE_FAMILIES,
    *HOPPER_FAMILIES,
    *WIDE_FAMILIES,
    BIAS,
]
MAIN_FAMILIES = [
    "plain_bf16_64",
    "plain_bf16_128",
    "general_f16_256",
    "general_f32_256",
    "decode_bf16_128",
    "decode_int8_128",
    "decode_bf16_576",
    "hopper_f16_64",
    "hopper_unmasked_bf16_128",
    "hopper_bf16_256",
    "hopper_general_bf16_192",
    "hopper_bf16_128_t1",
    "general_bf16_576",
    "hopper_wide_bf16",
    BIAS,
]
TESTS = "io.github.ulysses4j.attention.cuda"
TEST_FAILED = 3  # MutantTestRunner's exit status
SECONDS_ALLOWED = 600
HARMLESS = ROOT / ".ci/harmless-mutants.txt"
WORK = ROOT / "attention/target/mutants"
DEPENDENCY_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0"

ENTRY_OR_WAIT = re.compile(
    r"\.entry\s+(?P<kernel>\w+)|(?:SITE_(?P<label>\w+):\s*)?(?:@!?%?\w+\s+)?(?<![\w.])(?P<wait>"
    r"(?:bar|barrier)(?:\.cta|\.warp)?\.(?:sync|arrive)|barrier\.cluster\.(?:arrive|wait)|ld\.acquire"
    r"|(?:cp\.async(?:\.bulk)?|wgmma)\.(?:wait_group|wait_all|commit_group)"
    r"|mbarrier\.(?:arrive|try_wait)|wgmma\.fence|fence\.proxy\.async"
    r")\b(?P<rest>[^;]*);"
)


@dataclass(frozen=True)
class Mutant:
    kernel: str
    site: str  # such as bar.sync#2, or a label that several instructions share
    matches: list[re.Match[str]]

    def applied_to(self, ptx: str) -> str:
        for match in reversed(self.matches):
            ptx = ptx[: match.start()] + replacement(match) + ptx[match.end() :]
        return ptx

    def line(self) -> int:
        first = self.matches[0]
        return first.string.count("\n", 0, first.start()) + 1


def replacement(match: re.Match[str]) -> str:
    """A removed poll must succeed at once."""
    if match["wait"] == "mbarrier.try_wait":
        return f"setp.eq.u32 {match['rest'].split()[1]} 0, 0;"
    if match["wait"] == "ld.acquire":
        return f"mov.s32 {match['rest'].split()[1]} 0x7fffffff;"
    return ""


def mutants_of(family: str, ptx: str) -> list[Mutant]:
    kernel = ""
    seen: Counter[tuple[str, str]] = Counter()
    sites: dict[tuple[str, str], list[re.Match[str]]] = {}
    for match in ENTRY_OR_WAIT.finditer(ptx):
        kernel = match["kernel"] or kernel
        wait = match["wait"]
        # A wait's first try stands for the whole wait. Its later polls have a time limit.
        if not wait or (wait == "mbarrier.try_wait" and match["rest"].count(",") == 3):
            continue
        if not match["label"]:
            seen[kernel, wait] += 1
        site = match["label"] or f"{wait}#{seen[kernel, wait]}"
        sites.setdefault((kernel, site), []).append(match)
    kernels = launch_shapes(attention_fatbin(family))
    # The kernels that write dQ use no shared memory.
    waiting = {name for name in kernels if not name.startswith("write_dq_")}
    if missing := waiting - {name for name, _ in seen}:
        sys.exit(f"Found no barrier or wait in {', '.join(sorted(missing))}.")
    return [Mutant(*key, matches) for key, matches in sites.items()]


def reason_harmless(mutant: Mutant) -> str | None:
    for line in HARMLESS.read_text().splitlines():
        if line and not line.startswith("#"):
            kernels, site, reason = line.split(maxsplit=2)
            named = any(fnmatchcase(mutant.kernel, each) for each in kernels.split(","))
            if named and mutant.site == site:
                return reason
    return None


def jdk_tool(name: str) -> str:
    home = os.environ.get("JAVA_HOME")
    return f"{home}/bin/{name}" if home else name


def build_step(*command: str) -> None:
    if subprocess.run(command, cwd=ROOT, check=False).returncode != 0:
        sys.exit(f"{' '.join(command)} failed.")


def build_class_path() -> str:
    """Builds the test and its runner, so that each mutant only has to start a JVM."""
    maven = ("./mvnw", "-B", "-q", "-pl", "attention")
    listing = "target/test-class-path.txt"
    list_jars = (f"{DEPENDENCY_PLUGIN}:build-classpath", f"-Dmdep.outputFile={listing}")
    build_step(*maven, "-am", "-DskipTests", "package", *list_jars)
    jars = (ROOT / "attention" / listing).read_text().strip()

    # The tests do not depend on JUnit's launcher, because Surefire brings its own.
    version = re.findall(r"junit-platform-engine-([\w.-]+)\.jar", jars)[0]
    artifact = f"-Dartifact=org.junit.platform:junit-platform-launcher:{version}"
    build_step(
        *maven, f"{DEPENDENCY_PLUGIN}:copy", artifact, f"-DoutputDirectory={WORK}"
    )
    launcher = WORK / f"junit-platform-launcher-{version}.jar"

    classes = [ROOT / "attention/target" / name for name in ("test-classes", "classes")]
    class_path = os.pathsep.join(map(str, [WORK, *classes, jars, launcher]))
    build_step(
        jdk_tool("javac"),
        "-nowarn",
        "-cp",
        class_path,
        "-d",
        str(WORK),
        ".ci/MutantTestRunner.java",
    )
    return class_path


def test_of(family: str) -> str:
    if family == BIAS:
        return "CudaBiasGradientTest"
    if family in HOPPER_FAMILIES:
        return "HopperPipelineTest"
    if family in DECODE_FAMILIES:
        return "DecodePipelineTest"
    return "HopperWideTest" if needs_hopper(family) else "CudaPipelineTest"


def run_test(class_path: str, family: str, ptx: str) -> tuple[int | None, str]:
    """Returns the exit status (None after a timeout) and the output."""
    hopper = needs_hopper(family)
    emulator = {
        "LD_LIBRARY_PATH": str(ROOT / "native/target/emulator"),
        "CUDA_EMULATOR_ARCH": "sm_90" if hopper else "sm_80",
        "CUDA_EMULATOR_DEVICES": "1",
    } | ({"CUDA_EMULATOR_INTERLEAVE": "4"} if hopper else {})
    with tempfile.TemporaryDirectory() as folder:
        image = Path(folder, RESOURCES, attention_fatbin(family).name)
        image.parent.mkdir(parents=True)
        image.write_text(ptx + "\0")
        command = [
            jdk_tool("java"),
            "--add-modules=jdk.incubator.vector",
            "--enable-native-access=ALL-UNNAMED",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "-Dulysses4j.test.requireGpu=true",
            f"-Dulysses4j.test.families={family}",
            f"--class-path={folder}{os.pathsep}{class_path}",
            "MutantTestRunner",
            f"{TESTS}.{test_of(family)}",
        ]
        try:
            done = subprocess.run(
                command,
                cwd=WORK,
                env=os.environ | emulator,
                capture_output=True,
                text=True,
                timeout=SECONDS_ALLOWED,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return None, f"No end after {SECONDS_ALLOWED} s."
    return done.returncode, done.stderr + done.stdout


def first_fault(output: str) -> str:
    faults = re.findall(
        r"^CUDA emulator: (.*)|^[\w.]+(?:Error|Exception):(\s+.*)", output, re.MULTILINE
    )
    return "".join(faults[0]).strip() if faults else output


def judge(mutant: Mutant, status: int | None, output: str) -> bool:
    reason = reason_harmless(mutant)
    if status == 0:
        passed = reason is not None
        text = f"harmless. {reason}" if passed else "no test fails without it"
    elif status != TEST_FAILED or "CUDA_ERROR_INVALID_PTX" in output:
        passed, text = False, f"the test could not run (status {status}):\n{output}"
    else:
        passed = reason is None
        text = f"{'caught' if passed else 'listed as harmless, but caught'}: {first_fault(output)}"
    where = f"{mutant.kernel} {mutant.site}, line {mutant.line()}"
    print("ok  " if passed else "FAIL", f"{where}: {text}", flush=True)
    return passed


def check_family(
    class_path: str, family: str, kernels: str, sites: str, jobs: int
) -> list[bool]:
    ptx = embedded_ptx(attention_fatbin(family))
    (WORK / f"{family}.ptx").write_text(ptx)
    mutants = [
        each
        for each in mutants_of(family, ptx)
        if fnmatchcase(each.kernel, kernels) and re.search(sites, each.site)
    ]
    if not mutants:
        return []
    status, output = run_test(class_path, family, ptx)
    if status != 0:
        sys.exit(f"The test does not pass on the unchanged PTX of {family}:\n{output}")
    with ThreadPoolExecutor(jobs) as pool:
        runs = pool.map(
            lambda each: run_test(class_path, family, each.applied_to(ptx)), mutants
        )
        return [judge(mutant, *run) for mutant, run in zip(mutants, runs, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--families",
        nargs="+",
        choices=["all", *ALL_FAMILIES],
        default=MAIN_FAMILIES,
        metavar="FAMILY",
        help=f"or all (default: {' '.join(MAIN_FAMILIES)})",
    )
    parser.add_argument("--kernels", default="*", help="a pattern, such as 'forward_*'")
    parser.add_argument(
        "--sites", default="", help="a regular expression, such as 'fence'"
    )
    options = parser.parse_args()
    families = ALL_FAMILIES if "all" in options.families else options.families

    class_path = build_class_path()
    jobs = min(len(os.sched_getaffinity(0)), 8)
    results = [
        passed
        for family in families
        for passed in check_family(
            class_path, family, options.kernels, options.sites, jobs
        )
    ]
    if not results:
        sys.exit(f"No kernel of {', '.join(families)} matches '{options.kernels}'.")
    if not all(results):
        sys.exit(
            f"{results.count(False)} of {len(results)} failed; their PTX is in {WORK}.\n"
            f"Mend the test or the emulator, or give the reason in {HARMLESS.name}."
        )
    print(f"All {len(results)} removals are caught, or listed as harmless.")


if __name__ == "__main__":
    main()
