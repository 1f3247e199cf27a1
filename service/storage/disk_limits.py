"""The one check of the free-disk floor and of a user's quota."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from gpu_kernels import InputError
from service.core.problems import in_bytes
from service.core.settings import Settings
from service.storage.directory import DataDirectory

MAKE_ROOM = "Delete datasets or jobs to free space."
_FLOOR_FRACTION = 0.05


def floor_for(settings: Settings, folder: Path) -> int:
    """Unless the admin chose it, the floor shrinks to suit a small disk."""
    if "min_free_disk" in settings.model_fields_set:
        return settings.min_free_disk
    return min(settings.min_free_disk, int(_FLOOR_FRACTION * shutil.disk_usage(folder).total))


@dataclass(frozen=True)
class DiskLimits:
    """How much more one user may store. It can be sent to a helper process, and reads free space anew."""

    directory: DataDirectory
    floor: int
    reserved: int  # for the results of everyone's unfinished jobs
    quota: int | None
    used: int  # of the quota

    def require(self, size: int, what: str, advice: str = MAKE_ROOM, *, written: int = 0) -> None:
        """Refuse `size` more bytes unless they fit. `written` of them are on the disk already."""
        self.require_quota(size, what, advice)
        free = self.directory.free_bytes() + written
        if size > free - self.floor - self.reserved:
            kept = f"{in_bytes(self.floor)} must stay free (JULEI_MIN_FREE_DISK)"
            if self.reserved:
                kept += f" and {in_bytes(self.reserved)} is reserved for unfinished jobs"
            raise InputError(
                "insufficient_disk",
                f"{what} needs {in_bytes(size)} of disk, and {in_bytes(free)} is free, but {kept}. {advice}",
            )

    def require_quota(self, size: int, what: str, advice: str = MAKE_ROOM) -> None:
        if self.quota is not None and self.used + size > self.quota:
            raise InputError(
                "quota_exceeded",
                f"{what} needs {in_bytes(size)} of disk, and you use {in_bytes(self.used)} of your "
                f"{in_bytes(self.quota)} (JULEI_USER_DISK, or what an admin set for you). {advice}",
            )
