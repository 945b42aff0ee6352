"""Every figure in docs/speed.md, on an otherwise idle machine.

FASTMU2V_DATA=DIR python -m bench.speed [PART ...]
"""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

# BLAS reads these when it is loaded. A forced core type would slow every library that uses it.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)

import pandas as pd  # noqa: E402
from threadpoolctl import threadpool_info  # noqa: E402

from bench import (  # noqa: E402
    speed_edge_cases,
    speed_limits,
    speed_processes,
    speed_report,
    speed_serving,
    speed_training,
)
from bench.arguments import make_parser  # noqa: E402
from bench.timing import Sample  # noqa: E402

SAMPLES_PATH = Path(__file__).with_name("speed.csv")
CHART_PATH = Path(__file__).parents[1] / "docs/speed.png"
# Each part takes the number of repetitions and a cache directory.
PARTS: dict[str, Callable[[int, Path], Iterator[Sample]]] = {
    "shapes": speed_training.measure_architectures,
    "whole_globo": speed_training.measure_whole_globo,
    "sizes": speed_training.measure_model_sizes,
    "threads": speed_training.measure_thread_scaling,
    "default_recipe": speed_training.measure_default_recipe,
    "parity": speed_training.measure_quality_parity,
    "lists": speed_serving.measure_top_k,
    "inference": speed_serving.measure_inference,
    "preparation": speed_serving.measure_preparation,
    "evaluation": speed_serving.measure_evaluation,
    "start_up": speed_processes.measure_start_up,
    "first_run": speed_processes.measure_first_run,
    "growth": speed_processes.measure_growth,
    "limits": speed_limits.measure_hardware_limits,
    "odd_shapes": speed_edge_cases.measure_edge_cases,
}


def main() -> None:
    parser = make_parser(__doc__, PARTS)
    parser.add_argument("--turns", type=int, default=3, help="repetitions of each timing")
    parser.add_argument("--cache-directory", type=Path, help="keep large models for the next run")
    options = parser.parse_args()
    kernels = {info.get("architecture") for info in threadpool_info() if info["user_api"] == "blas"}
    print(f"BLAS kernels: {', '.join(map(str, kernels))}", file=sys.stderr)
    samples = pd.read_csv(SAMPLES_PATH) if SAMPLES_PATH.exists() else None
    with tempfile.TemporaryDirectory() as temporary_directory:
        cache_directory = options.cache_directory or Path(temporary_directory)
        for name in options.parts:
            part_samples = pd.DataFrame(PARTS[name](options.turns, cache_directory))
            print(speed_report.format_table(name, part_samples), flush=True)
            other_parts = [] if samples is None else [samples[samples["part"] != name]]
            samples = pd.concat([*other_parts, part_samples.assign(part=name)])
            samples.to_csv(SAMPLES_PATH, index=False, float_format="%.5g")
            if name == "shapes":
                speed_report.save_chart(part_samples, CHART_PATH)


if __name__ == "__main__":
    main()
