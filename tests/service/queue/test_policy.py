"""The ordering policy, played out on simulated workers and a simulated clock."""

import heapq
import random
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import count

import pytest
from scipy.integrate import quad

from service.jobs.policy.fair_share import MAX_OVERTAKES, FairShareQueue, ResourceRequest
from service.jobs.policy.placement import HostMemory, Slot, could_ever_start, decide, lacks_memory
from service.jobs.policy.usage import HALF_LIFE_SECONDS, Usage

BUDGET = 1600  # So the headroom is 100.
SECONDS = {"small": 1, "medium": 20, "large": 600}


@dataclass(eq=False, kw_only=True)
class Job(ResourceRequest):
    seconds: float
    submitted: float
    is_repeated: bool
    started: float | None = None


class Lab:
    """`workers` lists each one's kind and host. Every start is checked against the budgets."""

    def __init__(self, workers, lanes=("small", "medium")):
        self.places = [(f"{kind}:{i}", kind, host, None) for i, (kind, host) in enumerate(workers)]
        self.places += [(size, "cpu", "a", size) for size in lanes]
        self.queue, self.usage, self.now, self.serials = FairShareQueue(), Usage({}), 0.0, count()
        self.occupants, self.ends, self.started = {}, [], []

    def submit(self, owner, size="large", memory=10, *, kind="cpu", n_workers=1, seconds=None, repeat=False):
        """A job that is repeated is submitted again whenever it starts."""
        job = Job(
            serial=next(self.serials),
            owner_id=owner,
            kind=kind,
            size=size,
            memory=memory,
            n_workers=n_workers,
            seconds=seconds or SECONDS[size],
            submitted=self.now,
            is_repeated=repeat,
        )
        if could_ever_start(job, self.slots(), self.hosts()):
            self.queue.add(job)
            return job
        return None

    def slots(self):
        def state(name):
            job = self.occupants.get(name)
            return "idle" if not job else "long_term" if job.size == "large" else "short_term"

        return [Slot(name, kind, host, state(name), lane) for name, kind, host, lane in self.places]

    def hosts(self):
        held = Counter()
        for name, _, host, _ in self.places:
            if job := self.occupants.get(name):
                held[host, job.size == "large"] += job.memory
        return {
            host: HostMemory(BUDGET, held[host, True], held[host, False]) for _, _, host, _ in self.places
        }

    def priority(self, user):
        return self.usage.priority(user, self.now)

    def run(self, seconds):
        until = self.now + seconds
        self._start_all()
        while self.ends and self.ends[0][0] <= until:
            self.now, _, job = heapq.heappop(self.ends)
            self.occupants = {name: other for name, other in self.occupants.items() if other is not job}
            self.usage.change(job.owner_id, -job.n_workers, self.now)
            self._start_all()
        self.now = until

    def _start_all(self):
        while True:
            is_short_of_memory = partial(lacks_memory, hosts=self.hosts())
            heads = self.queue.heads(self.priority, lambda job: False, is_short_of_memory)
            decision = decide(heads, self.slots(), self.hosts())
            if not (job := decision.start):
                return
            assert (job.started, len(set(decision.slots))) == (None, job.n_workers)
            for slot in decision.slots:
                assert (slot.name in self.occupants, slot.kind) == (False, job.kind)
                assert slot.lane in (None, job.size)
                self.occupants[slot.name] = job
            assert all(host.long_term + host.short_term <= BUDGET for host in self.hosts().values())
            self.queue.take(job)
            self.usage.change(job.owner_id, job.n_workers, self.now)
            job.started = self.now
            self.started.append(job)
            heapq.heappush(self.ends, (self.now + job.seconds, job.serial, job))
            if job.is_repeated:
                self.submit(
                    job.owner_id, job.size, job.memory, kind=job.kind, seconds=job.seconds, repeat=True
                )


def random_lab(rng):
    workers = [(rng.choice(["cpu", "gpu"]), rng.choice("ab")) for _ in range(rng.randint(0, 3))]
    return Lab([("cpu", "a"), *workers])


def random_job(lab, rng, owner, **options):
    size = rng.choice(list(SECONDS))
    memory = rng.randint(1, {"small": 100, "medium": 400, "large": BUDGET}[size])
    seconds = SECONDS[size] * rng.uniform(0.5, 2) + 10
    return lab.submit(owner, size, memory, kind=rng.choice(["cpu", "gpu"]), seconds=seconds, **options)


@pytest.mark.parametrize("seed", range(30))
def test_every_job_runs_once_and_within_the_budgets(seed):
    rng = random.Random(seed)
    lab, jobs = random_lab(rng), []
    for _ in range(80):
        jobs.append(random_job(lab, rng, f"user{rng.randrange(4)}", n_workers=rng.choice([1, 1, 1, 2, 3])))
        lab.run(rng.expovariate(1 / 30))
    lab.run(1e6)
    assert Counter(lab.started) == Counter(filter(None, jobs))


@pytest.mark.parametrize("seed", range(30))
def test_endless_streams_do_not_starve_a_job_that_needs_everything(seed):
    rng = random.Random(seed)
    lab = random_lab(rng)
    for _ in range(10):
        random_job(lab, rng, f"user{rng.randrange(3)}", repeat=True)
    lab.run(rng.uniform(0, 500))
    on_cpus = [host for _, kind, host, lane in lab.places if kind == "cpu" and not lane]
    job = lab.submit("owner", "large", BUDGET // max(Counter(on_cpus).values()), n_workers=len(on_cpus))
    # It goes first, so it waits only for what is running, and for the small jobs that may pass it.
    lab.run(2 * (2 * SECONDS["large"] + 10))
    assert job.started is not None


def test_users_get_equal_time_whatever_their_jobs_length_and_number():
    lab = Lab([("cpu", "a")] * 2, lanes=())
    for owner, seconds, depth in (("user1", 300, 500), ("user2", 30, 2), ("user3", 100, 2)):
        for _ in range(depth):
            lab.submit(owner, seconds=seconds, repeat=True)
    lab.run(24 * 3600)
    totals = Counter()
    for job in lab.started:
        totals[job.owner_id] += job.seconds
    assert list(totals.values()) == pytest.approx([2 * 24 * 3600 / 3] * 3, rel=0.05)


def test_idle_workers_are_dealt_out_among_users():
    lab = Lab([("cpu", "a")] * 4)
    for owner in ["user1"] * 4 + ["user2"] * 4:
        lab.submit(owner)
    lab.run(1)
    assert Counter(job.owner_id for job in lab.started) == {"user1": 2, "user2": 2}


def test_yesterdays_heavy_user_waits_about_a_half_life_behind_a_flood():
    lab = Lab([("cpu", "a")])
    lab.submit("owner", seconds=24 * 3600)
    lab.run(24 * 3600)
    lab.submit("stranger", seconds=60, repeat=True)
    job = lab.submit("owner")
    lab.run(2 * HALF_LIFE_SECONDS)
    assert job.started - job.submitted == pytest.approx(HALF_LIFE_SECONDS, abs=61)


@pytest.mark.parametrize("memories", [[1500], [800, 790, 700], [500] * 6, [1000, 1600]])
def test_a_small_job_starts_at_once_beside_long_ones_that_hold_the_memory(memories):
    lab = Lab([("cpu", "a")] * 3)
    for memory in memories:
        lab.submit("owner", memory=memory)
    lab.run(1)
    small = lab.submit("owner", "small", memory=100)
    lab.run(1)
    assert small.started == small.submitted


def test_a_small_job_that_lacks_memory_waits_alone():
    lab = Lab([("cpu", "a")])
    lab.submit("stranger", memory=1000)
    lab.run(1)
    too_big, fits = (lab.submit("owner", "small", memory=memory) for memory in (700, 500))
    lab.run(1000)
    assert (fits.started, too_big.started) == (fits.submitted, SECONDS["large"])


def test_small_jobs_pass_a_long_one_only_so_often():
    lab = Lab([("gpu", "a")])
    long = lab.submit("owner", kind="gpu")
    lab.submit("owner", "small", kind="gpu", repeat=True)
    lab.run(100)
    assert lab.started.index(long) == MAX_OVERTAKES


def test_a_job_that_is_blocked_delays_no_other():
    lab = Lab([("gpu", "a")])
    first, second = (lab.submit("owner", kind="gpu") for _ in range(2))
    assert lab.queue.heads(lab.priority, lambda job: job is first) == [second]


@pytest.mark.parametrize("seed", range(10))
def test_positions_foretell_the_order_of_equal_jobs(seed):
    rng = random.Random(seed)
    lab = Lab([("cpu", "a")])
    jobs = [lab.submit(f"user{rng.randrange(4)}", seconds=10) for _ in range(40)]
    foretold = {job: lab.queue.position(job, lab.priority) for job in jobs}
    lab.run(1000)
    assert [foretold[job] for job in lab.started] == list(range(1, 41))


def test_a_decision_looks_at_one_job_for_each_user():
    lab, seen = Lab([("cpu", "a")]), []
    for i in range(5000):
        lab.submit(f"user{i % 3}")
    lab.queue.heads(lab.priority, seen.append)
    assert [job.serial for job in seen] == [0, 1, 2]


def test_usage_is_the_integral_of_faded_time():
    usage, spans = Usage({}), [(0, 1000, 1), (500, 9000, 2)]
    for at, change in sorted(step for start, end, n in spans for step in ((start, n), (end, -n))):
        usage.change("owner", change, at)
    expected = sum(n * quad(lambda t: 0.5 ** ((12_000 - t) / 3600), start, end)[0] for start, end, n in spans)
    assert usage.seconds("owner", 12_000) == pytest.approx(expected)
    assert usage.seconds("owner", -1e9) == usage.seconds("owner", 9000)  # The clock was set back.
    assert usage.totals(1e6) == {}
