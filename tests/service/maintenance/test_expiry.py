"""What counts as unused. `test_backup.py` sees a server delete it."""

from sqlalchemy import update

from service.datasets.tables import DatasetRecord
from service.jobs.tables import JobRecord
from service.maintenance.expiry import save_uses, unused_since
from service.storage.database import now
from service.storage.tables import LastUse
from tests.service.maintenance.commands import unpack_release, with_database


def test_a_jobs_use_keeps_its_dataset_and_unfinished_jobs_never_expire(tmp_path):
    expected = unpack_release(tmp_path)
    used_id, before_upgrade = min(expected["unfinished"].values()), now()

    def unused(session):
        kinds = (DatasetRecord, JobRecord)
        return {item for kind in kinds for _, item in unused_since(session, kind, before_upgrade)}

    def work(session):
        assert not unused(session)
        session.execute(update(LastUse).values(used_at=now().replace(year=2000, day=1)))
        stale = unused(session)
        assert stale.isdisjoint(expected["unfinished"])
        save_uses(session, [used_id])
        return stale - unused(session)

    kept = with_database(tmp_path / "data", None, lambda database: database.write(work))
    assert kept == {used_id, expected["answers"][f"/v1/jobs/{used_id}"]["spec"]["dataset"]}
