"""Every figure in docs/production.md: `python -m bench.production [PART ...]`.

Training and serving use one thread. Large models stay in --cache-directory for the next run.
"""

import os
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}

import fastmu2v
from bench import production_http, production_index, production_updates
from bench.arguments import make_parser
from fastmu2v.storage.directory import has_manifest

PARTS = ("replay", "update", "throughput", "soak", "memory", "sparse", "index")


def measure_part(
    part: str, cache_directory: Path, is_tiny: bool
) -> Iterator[tuple[str, dict[str, float]]]:
    name, seconds = ("caixin", 1) if is_tiny else ("globo", 8)
    workspace = cache_directory / name
    needs_model = part not in ("replay", "sparse") and not has_manifest(workspace / "model")
    if part == "update" or needs_model:
        # Compiles the kernels, so that the timings exclude that.
        fastmu2v.update(fastmu2v.train(fastmu2v.demo_data()), items={"item_id": ["warm-up"]})
        yield f"{name}, seconds", production_updates.measure_update_times(name, workspace)
    match part:
        case "replay":
            yield "caixin", production_updates.replay_daily_updates(1 if is_tiny else 14)
        case "throughput":
            yield from production_http.measure_throughput(workspace, seconds)
        case "soak":
            yield name, production_http.run_soak_test(workspace, 6 if is_tiny else 60)
        case "memory":
            demo_workspace, demo = cache_directory / "demo", fastmu2v.demo_data()
            demo.save(demo_workspace / "data")
            fastmu2v.train(demo).save(demo_workspace / "model")
            yield name, production_http.measure_shared_memory(workspace, demo_workspace, seconds)
        case "sparse":
            cases = [("movielens-100k", "warm"), ("deskdrop", "warm"), ("caixin", "next-date")]
            for case in cases[: 1 if is_tiny else None]:
                yield ", ".join(case), production_index.measure_sparse_ablation(*case)
        case "index":
            item_count = 20_000 if is_tiny else 1_000_000
            model = production_index.load_topical_model(cache_directory, item_count)
            yield "generated", production_index.measure_index(model)
            yield name, production_index.measure_index(fastmu2v.load(workspace / "model"))


def main() -> None:
    parser = make_parser(__doc__, PARTS)
    default_directory = Path(tempfile.gettempdir(), "mu2v-bench")
    parser.add_argument("--cache-directory", type=Path, default=default_directory)
    parser.add_argument("--tiny", action="store_true", help="only check that every part runs")
    options = parser.parse_args()
    warnings.simplefilter("ignore", fastmu2v.Mu2vWarning)
    for part in options.parts:
        for title, results in measure_part(part, options.cache_directory, options.tiny):
            text = "; ".join(f"{name} {value:.5g}" for name, value in results.items())
            print(f"{part}, {title}: {text}", flush=True)


if __name__ == "__main__":
    main()
