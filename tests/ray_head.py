"""Run `dressform ARGUMENTS --engine ray --address HEAD` against a Ray head that this script starts.

It must run in a new network namespace, so that neither the head nor the job can reach anything but loopback.
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys
from unittest.mock import patch

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def main():
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    os.environ.update(
        RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_ENABLE_UV_RUN_RUNTIME_ENV="0"
    )
    import psutil
    import ray

    with patch("ray._private.node.Node.start_api_server"):  # the dashboard process, which no option disables
        head = ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
    try:
        options = "--engine", "ray", "--address", head.address_info["gcs_address"]
        subprocess.run([sys.executable, "-m", "dressform", *sys.argv[1:], *options], check=True)
        commands = [process.cmdline() for process in psutil.Process().children() if process.status() != "zombie"]
        assert not any(word.endswith("dashboard.py") for command in commands for word in command)
        # The job ran on this head, and left it running.
        actor_classes = [actor["ActorClassName"] for actor in ray._private.state.actors().values()]
        assert any("_Worker" in name for name in actor_classes), actor_classes
    finally:
        ray.shutdown()


if __name__ == "__main__":
    main()
