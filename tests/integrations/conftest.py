import fcntl
import socket
import struct

import pytest


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch, tmp_path):
    if [name for _, name in socket.if_nameindex() if name != "lo" and _is_up(name)]:
        pytest.fail("Run these with `make test-integrations`, which leaves only loopback.")
    settings = {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMP_NUM_THREADS": "1",
        "RAY_USAGE_STATS_ENABLED": "0",
        # Ray then binds to 127.0.0.1 and does not look for the machine's address.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
        **{f"WANDB_{name}DIR": str(tmp_path) for name in ("", "CACHE_", "CONFIG_", "DATA_")},
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)


def _is_up(interface):
    """Some kernels put idle tunnel devices into every namespace."""
    with socket.socket() as probe:
        answer = fcntl.ioctl(
            probe, 0x8913, struct.pack("16s24x", interface.encode())
        )  # SIOCGIFFLAGS
    return struct.unpack_from("H", answer, 16)[0] & 1
