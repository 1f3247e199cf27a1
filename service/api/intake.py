"""Making a dataset: its files are written in staging, under the limits, then published and recorded."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from gpu_kernels import InputError
from service.accounts.tables import User
from service.core.pool import HelperDiedError, OverrunError, TaskBudget
from service.core.problems import in_bytes
from service.datasets.ingest import Fields, ingest, usual_memory
from service.datasets.limits import DatasetLimits
from service.datasets.schemas import ReadOptions
from service.datasets.tables import DatasetRecord
from service.jobs.quota import UploadReservation
from service.lifespan import AppState
from service.storage.directory import publish, remove
from service.storage.intent_markers import intent_marked


def limits_for(services: AppState, reservation: UploadReservation) -> DatasetLimits:
    memory = services.settings.parse_memory or services.dispatcher.memory.budget
    return DatasetLimits(services.settings, reservation.limits, memory, services.threads)


async def parse(
    file: Path, options: ReadOptions, reservation: UploadReservation, services: AppState
) -> Fields:
    limits = limits_for(services, reservation)
    budget = TaskBudget(limits.memory, services.settings.parse_seconds)
    memory = usual_memory(options, (await asyncio.to_thread(file.stat)).st_size)
    try:
        async with services.dispatcher.memory.reserved(min(memory, budget.memory)):
            return await services.pool.run_within(budget, ingest, file, options, limits)
    except OverrunError as error:
        code, limit = {
            "memory": ("insufficient_memory", f"{in_bytes(budget.memory)} of memory (JULEI_PARSE_MEMORY)"),
            "seconds": ("parse_timeout", f"{budget.seconds:g} s (JULEI_PARSE_SECONDS)"),
        }[error.args[0]]
        message = f"Reading this file took more than {limit}. Send it as .npy, which needs the least."
        raise InputError(code, message) from None
    except HelperDiedError:
        message = "The reader died on this file. It is damaged, or needs more memory than the server has."
        raise InputError("unreadable_file", f"{message} Save it again, as CSV or .npy.") from None


async def create(
    fill: Callable[[Path, UploadReservation], Awaitable[Fields]], owner: User, services: AppState
) -> DatasetRecord:
    """`fill` writes a dataset's files into a new folder, and returns the fields of its record."""
    directory = services.directory
    staged = directory.new_staging_path()
    async with intent_marked(directory, [staged.name]):
        try:
            async with services.quota.reservation(owner.id) as reservation:
                await asyncio.to_thread(staged.mkdir)
                record = DatasetRecord(id=staged.name, owner_id=owner.id, **await fill(staged, reservation))
                await asyncio.to_thread(publish, staged, directory.datasets / record.id)
                stored = await services.database.write(services.quota.add_dataset, record)
        except Exception:
            for folder in (staged, directory.datasets / staged.name):
                await asyncio.to_thread(remove, folder)
            raise
        if stored is not record:  # A retry overtook this upload.
            await asyncio.to_thread(remove, directory.datasets / record.id)
    return stored
