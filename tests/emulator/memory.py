"""Emulated device memory: poisoned when fresh, and fenced so that a stray access is noticed."""

import ctypes
import mmap

from gpu_kernels.backends.cuda.arrays import round_up

POISON = 0xFF  # NaN as any float, -1 as any integer
_GUARD_BYTES = 1 << 20
_ALIGNMENT = 16
_CHECKED_SLACK = 64
_PROT_NONE = 0

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class GuardedMemory:
    """Bytes that touch an inaccessible region at one end. At the other, only writes can be detected."""

    def __init__(self, nbytes, *, guard_the_start):
        size = round_up(max(nbytes, 1), mmap.PAGESIZE)
        self._mapping = mmap.mmap(-1, size + 2 * _GUARD_BYTES, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        base = ctypes.addressof(ctypes.c_char.from_buffer(self._mapping))
        for guard in (base, base + _GUARD_BYTES + size):
            if _libc.mprotect(guard, _GUARD_BYTES, _PROT_NONE):
                raise OSError(ctypes.get_errno(), "mprotect failed")
        ctypes.memset(base + _GUARD_BYTES, POISON, size)

        start = _GUARD_BYTES + (0 if guard_the_start else size - round_up(nbytes, _ALIGNMENT))
        self.address = base + start
        self._before = slice(max(start - _CHECKED_SLACK, _GUARD_BYTES), start)
        self._after = slice(start + nbytes, min(start + nbytes + _CHECKED_SLACK, _GUARD_BYTES + size))

    def was_overrun(self):
        slack = self._mapping[self._before] + self._mapping[self._after]
        return slack.count(POISON) != len(slack)
