"""Tells the file systems on which a WAL database needs care from those of a local disk."""

from __future__ import annotations

import os

from agentmem.exceptions import StoreError
from agentmem.process.system import file_system_of

_NETWORK = (
    "nfs", "cifs", "smb", "afpfs", "webdav", "afs", "ceph", "glusterfs", "lustre", "gpfs", "beegfs",
    "ocfs2", "gfs2", "sshfs", "s3fs", "gcsfuse", "blobfuse", "rclone", "juicefs",
)  # fmt: skip
_FROM_A_HOST = (
    "virtiofs", "9p", "v9fs", "drvfs", "vboxsf", "vmhgfs", "prl_fs", "grpcfuse", "osxfs",
    "fakeowner", "selfowner", "applevirtiofs",
)  # fmt: skip


def check_mount(folder: str, *, creating: bool) -> bool:
    """Refuses a network file system. Returns whether we are a guest in a host's folder."""
    if os.environ.get("AGENTMEM_ONE_HOST") == "1":
        return False
    kind = file_system_of(folder, even_if_slow=creating).removeprefix("fuse.").lower()
    if kind.startswith(_NETWORK):
        raise StoreError(
            f"{folder} is on a network file system ({kind}), where SQLite is not safe",
            "keep it on a local disk:     AGENTMEM_DIR=/some/local/folder",
            "share it between hosts:      AGENTMEM_URL=postgresql://…",
            "only this host ever uses it: AGENTMEM_ONE_HOST=1",
        )
    return kind.startswith(_FROM_A_HOST)
