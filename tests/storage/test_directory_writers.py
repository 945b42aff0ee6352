"""Writer processes that are killed, run concurrently or exceed the file size limit.

Writers are forked from a new interpreter, because pytest's process is not safe to fork after it
has used `ray.cluster_utils`. A `multiprocessing` child clears the `atexit` handlers, which frees
the Ray nodes that they reference, and Ray then crashes on a thread that the child does not have.
"""

import multiprocessing
import os
import random
import signal
import time
from concurrent.futures import ProcessPoolExecutor

import pytest
from versioned_directory import count_generations, read_version, write_version

from fastmu2v.errors import StorageError

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.fixture(scope="module")
def run_in_new_interpreter():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        yield lambda function, *arguments: executor.submit(function, *arguments).result()


@pytest.fixture
def directory(tmp_path):
    write_version(tmp_path / "model", 1)
    return tmp_path / "model"


def fork_process(function, *arguments):
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    process.start()
    return process


def kill_writers(directory, kill_count):
    """Return per kill: the stored version less the acknowledged one, and the generation count."""
    acknowledged = multiprocessing.RawValue("q", 1)

    def write_until_killed():
        while True:
            write_version(directory, acknowledged.value + 1)
            acknowledged.value += 1

    write_version(directory, 1)  # not timed, since the first write imports modules
    start_time = time.perf_counter()
    write_version(directory, 1)
    write_seconds = time.perf_counter() - start_time
    rng, results = random.Random(0), []
    for _ in range(kill_count):
        previous_version = acknowledged.value
        writer = fork_process(write_until_killed)
        while acknowledged.value == previous_version:
            assert writer.is_alive(), f"the writer exited with code {writer.exitcode}"
            time.sleep(0.0005)
        time.sleep(rng.uniform(0, 2 * write_seconds))
        writer.kill()
        writer.join()
        results.append((read_version(directory) - acknowledged.value, count_generations(directory)))
    return results


def read_during_two_writers(directory):
    """Return the versions that were read, and the writers' exit codes."""

    def write_versions(first_version):
        for version in range(first_version, first_version + 40):
            write_version(directory, version)

    writers, versions = [fork_process(write_versions, first) for first in (100, 200)], set()
    while any(writer.is_alive() for writer in writers):
        versions.add(read_version(directory))
    return versions, [writer.exitcode for writer in writers]


def write_with_size_limit(directory, max_bytes):
    """Return the exit code of a writer that expects a `StorageError`."""
    import resource

    def exceed_limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))
        with pytest.raises(StorageError, match=r"Cannot write the model.*too large.*unchanged"):
            write_version(directory, 2)

    writer = fork_process(exceed_limit)
    writer.join()
    return writer.exitcode


def test_killed_writer_loses_no_acknowledged_write(run_in_new_interpreter, directory):
    results = run_in_new_interpreter(kill_writers, directory, 100)
    version_differences, generation_counts = zip(*results, strict=True)
    assert set(version_differences) <= {0, 1}
    assert max(generation_counts) <= 2
    assert generation_counts.count(2) >= 10, "too few kills interrupted a write"


def test_reader_never_mixes_versions_of_concurrent_writers(run_in_new_interpreter, directory):
    versions, exit_codes = run_in_new_interpreter(read_during_two_writers, directory)
    assert exit_codes == [0, 0]
    assert len(versions) > 2
    assert read_version(directory) in (139, 239)
    assert count_generations(directory) == 1


@pytest.mark.parametrize("max_bytes", [0, 100, 10_000])
def test_write_over_size_limit_keeps_old_content(run_in_new_interpreter, directory, max_bytes):
    assert run_in_new_interpreter(write_with_size_limit, directory, max_bytes) == 0
    assert read_version(directory) == 1
    assert count_generations(directory) == 1
