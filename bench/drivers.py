"""Compiles Vulkan kernels with Mesa's real GPU drivers, and holds each GEMM's loop to a budget.

The drivers stand on dummy kernel devices, so nothing runs and these are counts, not times.
It needs matrix-compile and matrix-launch on PATH, and the drivers that `make setup` unpacks.
"""

import platform
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import networkx
from common import HERE, print_header, print_row, run
from gpu_work import Work, attention, four_bit_row, gemm

MESA = HERE.parent / ".tools" / "mesa" / "usr"
# Enough tiles that K is not split, and a K too long for a driver to unroll whole.
SHAPE = (1280, 1280, 2048)


@dataclass(frozen=True)
class Gpu:
    name: str
    # The built-in profile to compile for. Without one, the driver writes its own.
    profile: str | None
    driver: str
    shim: str
    variables: tuple[str, ...] = ()


NVK = ("NOUVEAU_CHIPSET=174", "NVK_I_WANT_A_BROKEN_VULKAN_DRIVER=1", "NAK_DEBUG=print")
RADV = "RADV_DEBUG=cs,asm,shaderstats"
AMPERE = Gpu("NVIDIA Ampere", "nvidia", "nouveau", "nouveau", NVK)
RDNA3 = Gpu("AMD RDNA3", "amd", "radeon", "amdgpu", ("AMDGPU_GPU_ID=navi31", RADV))
RDNA4 = Gpu("AMD RDNA4", "rdna4", "radeon", "amdgpu", ("AMDGPU_GPU_ID=gfx1201", RADV))
APPLE = Gpu("Apple M1", None, "asahi", "asahi")
ADRENO = Gpu("Adreno 740", None, "freedreno", "freedreno", ("FD_GPU_ID=740",))

HALVES, DYNAMIC, BYTES = gemm("f16", SHAPE), gemm("f16, dynamic sizes", SHAPE, is_dynamic=True), gemm("s8", SHAPE, "i8")
FLOATS = gemm("f32", (1536, 1536, 64), "f32")

# The most instructions that the loop along K may have for each matrix instruction.
BUDGETS = [
    (AMPERE, HALVES, 4.2),
    (AMPERE, DYNAMIC, 4.8),
    (AMPERE, BYTES, 6),
    (RDNA3, HALVES, 10),
    (RDNA3, DYNAMIC, 11),
    (RDNA4, HALVES, 10),
]
OTHERS = [FLOATS, four_bit_row("4-bit row", 1024, 2048), attention("attention", 64, 256, 64)]


def launch(gpu: Gpu, *arguments: object) -> str:
    """The drivers are built for a newer C library, and bring their own."""
    libraries = MESA / "lib" / f"{platform.machine()}-linux-gnu"
    loader = [next(libraries.glob("ld-linux*")), "--library-path", f"{libraries}:/usr/lib/{libraries.name}"]
    manifest = next((MESA / "share" / "vulkan" / "icd.d").glob(f"{gpu.driver}_icd*.json"))
    variables = [f"VK_DRIVER_FILES={manifest}", "MESA_SHADER_CACHE_DISABLE=true", *gpu.variables]
    shim = libraries / f"lib{gpu.shim}_noop_drm_shim.so"
    return run("env", *variables, *loader, "--preload", shim, shutil.which("matrix-launch"), *arguments)


def machine_code(gpu: Gpu, profile: object, work: Work, folder: Path) -> str:
    (folder / "k.mlir").write_text(work.source)
    run("matrix-compile", folder / "k.mlir", "--target", "vulkan", "--device", profile, "--emit", "spirv", "-o", folder / "k.spv")
    return launch(gpu, folder / "k.json", "--size", SHAPE[0])


def spills(listing: str) -> int:
    return sum(map(int, re.findall(r"^(?:Spills to mem|Spilled VGPRs): (\d+)", listing, re.MULTILINE)))


def flow_graph(listing: str) -> "networkx.DiGraph[str]":
    """The blocks of the listing's last kernel, each with its instructions."""
    graph: networkx.DiGraph[str] = networkx.DiGraph()
    block, falls_through = None, False
    # NVK prints the code after each of its passes, and says where each block leads. RADV prints assembly.
    start = max(listing.rfind("after calc_instr_deps:"), listing.rfind("\nBB0:"))
    for line in re.split(r"Instruction count|\*\*\* SHADER STATS", listing[start:])[0].splitlines():
        if label := re.match(r"block\S* (\d+) |BB(\d+):", line):
            previous, block = block, label[1] or label[2]
            graph.add_node(block, instructions=[])
            if label[2] and falls_through:
                graph.add_edge(previous, block)
        elif line.startswith("} ->"):
            graph.add_edges_from((block, successor) for successor in re.findall(r"\d+", line))
        elif block and line[:1].isspace() and line.strip():
            graph.nodes[block]["instructions"].append(line)
            graph.add_edges_from((block, target) for target in re.findall(r"branch\w* BB(\d+)", line))
            falls_through = not re.search(r"s_branch|s_endpgm", line)
    return graph


def matrix_loop(listing: str) -> tuple[int, int]:
    """The instructions of the loop along K, and the matrix ones among them."""
    graph, loops = flow_graph(listing), []
    for blocks in networkx.strongly_connected_components(graph):
        if graph.subgraph(blocks).number_of_edges():
            body = [line for block in blocks for line in graph.nodes[block]["instructions"]]
            loops.append((len(body), sum(bool(re.search(r"\b[hi]mma|v_wmma", line)) for line in body)))
    return max(loops, key=lambda loop: loop[1])


def main() -> None:
    if not MESA.is_dir():
        sys.exit(f"{MESA} is missing: `make setup` unpacks the drivers on Debian")
    faults = 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        print_header("GPU", "GEMM", "Instructions in the loop", "For each matrix instruction", "At most", "Spills")
        for gpu, work, budget in BUDGETS:
            listing = machine_code(gpu, gpu.profile, work, folder)
            total, matrix = matrix_loop(listing)
            print_row(gpu.name, work.name, total, f"{total / matrix:.2f}", budget, spills(listing))
            faults += total / matrix > budget or spills(listing) > 0
        print()
        for gpu in (AMPERE, RDNA3, RDNA4, APPLE, ADRENO):
            launch(gpu, "--write-profile", folder / "own.json")
            for work in OTHERS:
                spilled = spills(machine_code(gpu, gpu.profile or folder / "own.json", work, folder))
                print(f"{gpu.name} compiles {work.name}" + f", with {spilled} spills" * bool(spilled))
                faults += spilled > 0
            # A plan without cooperative matrices suits any device, whichever it was made for.
            machine_code(gpu, "nvidia", FLOATS, folder)
    print(f"{faults} faults")
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
