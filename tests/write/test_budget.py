import os
import subprocess
import sys

import pytest

from noniid_lib.write.budget import cgroup_limits


def least(tmp_path, own, files):
    for path, text in {"own": own, **files}.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"{text}\n")
    return min(cgroup_limits(tmp_path / "own", tmp_path), default=None)


def test_a_slurm_task_is_held_to_its_jobs_limit_under_cgroup_2(tmp_path):
    limits = {"slurm": 900, "slurm/job_7": 400, "slurm/job_7/task_0": "max", "slurm/job_8": 100}
    assert least(tmp_path, "0::/slurm/job_7/task_0", {f"{path}/memory.max": n for path, n in limits.items()}) == 400


def test_a_slurm_task_is_held_to_its_jobs_limit_under_cgroup_1(tmp_path):
    limits = {".": 2**63 - 4096, "slurm/job_7": 400, "slurm/job_7/step_0": 600, "other": 100}
    files = {f"memory/{path}/memory.limit_in_bytes": limit for path, limit in limits.items()}
    assert least(tmp_path, "5:cpu,cpuacct:/other\n4:memory:/slurm/job_7/step_0\n0::/", files) == 400


def test_a_container_that_shows_only_its_own_cgroup_is_held_to_that(tmp_path):
    assert least(tmp_path, "4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 300}) == 300


def test_a_system_without_cgroups_has_no_limit(tmp_path):
    assert list(cgroup_limits(tmp_path / "missing", tmp_path)) == []


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="it binds a process to a core")
def test_threads_follow_the_cores_that_the_process_may_use():
    code = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); import pyarrow; "
        "from noniid_lib.storage.location import Location; assert Location('/').io_threads == pyarrow.cpu_count() == 1"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
