"""Refuses a network file system: two hosts that share a WAL database there will damage it."""

from __future__ import annotations

import os

from agentmem.exceptions import StoreError

MOUNTS = "/proc/self/mountinfo"
_NETWORK = (
    "nfs", "cifs", "smb", "afpfs", "webdav", "afs", "ceph", "glusterfs", "lustre", "gpfs", "beegfs",
    "ocfs2", "gfs2", "sshfs", "s3fs", "gcsfuse", "blobfuse", "rclone", "juicefs",
)  # fmt: skip


def refuse_network(folder: str, *, creating: bool) -> None:
    kind = _kind(folder, creating).removeprefix("fuse.")
    if kind.startswith(_NETWORK) and os.environ.get("AGENTMEM_ONE_HOST") != "1":
        raise StoreError(
            f"{folder} is on a network file system ({kind}), where SQLite is not safe",
            "keep it on a local disk:     AGENTMEM_DIR=/some/local/folder",
            "share it between hosts:      AGENTMEM_URL=postgresql://…",
            "only this host ever uses it: AGENTMEM_ONE_HOST=1",
        )


def _kind(folder: str, creating: bool) -> str:
    device = os.stat(folder).st_dev
    try:
        with open(MOUNTS, "rb") as file:
            mounts = file.read()
    except OSError:  # not Linux, and asking otherwise is too slow for every command
        return _kind_by_psutil(folder) if creating else ""
    line = mounts.partition(b" %d:%d /" % (os.major(device), os.minor(device)))[2]
    return line.partition(b" - ")[2].partition(b" ")[0].decode(errors="replace")


def _kind_by_psutil(folder: str) -> str:
    from psutil import disk_partitions

    path = os.path.realpath(folder) + "/"
    above = [
        m for m in disk_partitions(all=True) if path.startswith(m.mountpoint.rstrip("/") + "/")
    ]
    return max(above, key=lambda mount: len(mount.mountpoint)).fstype if above else ""
