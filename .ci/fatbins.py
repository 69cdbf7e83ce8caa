"""Where the build leaves the compiled kernels, and how to read them."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RESOURCES = "META-INF/ulysses4j/kernels"
KERNELS = ROOT / "native/target/classes" / RESOURCES


def families_in(folder: str) -> list[str]:
    """Returns the families of kernels in a folder's table of tile shapes."""
    table = ROOT / "native/src/main/cuda/attention" / folder / "tile_shapes.def"
    rows = re.findall(r"^[A-Z_]+\( *(\w+),", table.read_text(), re.MULTILINE)
    return list(dict.fromkeys(rows))


AMPERE_FAMILIES = families_in("ampere")
DECODE_FAMILIES = families_in("decode")
HOPPER_FAMILIES = families_in("hopper")
WIDE_FAMILIES = families_in("wide")


def needs_hopper(family: str) -> bool:
    """The Makefile compiles these families for sm_90a alone."""
    return family.startswith("hopper_")


def launch_shapes(fatbin: Path) -> dict[str, dict[str, int]]:
    """Returns each kernel's queries, keys, threads and shared bytes, by its name."""
    shapes: dict[str, dict[str, int]] = {}
    text = fatbin.with_suffix(".properties").read_text()
    for kernel, field, value in re.findall(r"(\w+)\.(\w+)=(\d+)", text):
        shape = shapes.setdefault(kernel, {"queries": 0, "keys": 0, "shared": 0})
        shape[field] = int(value)
    return shapes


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
