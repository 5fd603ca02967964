"""`--address`, against a Ray head in a network namespace that has only loopback."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

UNSHARE_COMMAND = "unshare", "--map-root-user", "--net"


@pytest.mark.skipif(sys.platform != "linux", reason="network namespaces are a Linux feature")
@pytest.mark.usefixtures("input_paths")
def test_job_on_an_existing_cluster_equals_a_local_job(run_cli, tmp_path, monkeypatch):
    if not shutil.which("unshare") or subprocess.run([*UNSHARE_COMMAND, "true"]).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs permission to create a network namespace")
    monkeypatch.chdir(tmp_path)
    Path("pairs.csv").write_text("person.jpg,shirt.jpg")
    arguments = "batch", "pairs.csv", "--size", "300x400", "--background", "white", "-o"
    script = Path(__file__).with_name("ray_head.py")
    subprocess.run([*UNSHARE_COMMAND, sys.executable, script, *arguments, "cluster"], check=True, timeout=300)
    assert run_cli(*arguments, "local") == 0
    for name in ("shirt__person.jpg", "manifest.csv"):
        assert Path("cluster", name).read_bytes() == Path("local", name).read_bytes()
