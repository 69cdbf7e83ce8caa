"""Where the build leaves the compiled kernels, and how to read them."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RESOURCES = "META-INF/ulysses4j/kernels"
KERNELS = ROOT / "native/target/classes" / RESOURCES
HOPPER_FAMILIES = [
    f"hopper_{dtype}_{dim}{tiling}"
    for dtype, tiling in (("bf16", ""), ("f16", ""), ("bf16", "_t1"), ("bf16", "_t2"))
    for dim in (64, 128, 256)
]


def kernels_of(family: str) -> list[str]:
    passes = ["forward", "backward", "backward_queries"]
    if family in HOPPER_FAMILIES:
        passes = passes[: 1 if "_256" in family else 2]
    return [f"{name}_{family}" for name in passes]


def attention_fatbin(family: str) -> Path:
    fatbin = KERNELS / f"attention_{family}.fatbin"
    if not fatbin.is_file():
        sys.exit(f"There is no {fatbin}. Run native/build kernels, with nvcc on PATH.")
    return fatbin


def embedded_ptx(fatbin: Path) -> str:
    """Returns the PTX, which the build stores uncompressed and with a NUL at its end."""
    image = fatbin.read_bytes()
    start = image.find(b"\n.version ")
    if start < 0:
        sys.exit(f"{fatbin} holds no uncompressed PTX.")
    return image[start:].partition(b"\0")[0].decode()


def dump(option: str, fatbin: Path) -> str:
    command = ["cuobjdump", option, str(fatbin)]
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        sys.exit(
            "Put cuobjdump on PATH. conda-forge has cuda-cuobjdump and cuda-nvdisasm."
        )
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout
