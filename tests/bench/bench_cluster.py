"""Polling while simulated workers on other machines report, to find one daemon's ceiling.

Each reports like a real job of its workload: every second, with a checkpoint every 30 s.
"""

import asyncio
import multiprocessing
import random
import tempfile
import time

from harness import Client, Daemon, archive, eventually
from harness.fake_slurm import FakeSlurm
from harness.samples import quadrants
from harness.store import stored_model
from report import print_table
from wrk import load

# Steps in an epoch, epochs a second and a checkpoint's bytes, at about one core's speed.
PACES = {"image": (128, 13, 2_820_000), "tabular": (512, 160, 80_000)}
RUNS = [("image", 200), ("image", 800), ("tabular", 100), ("tabular", 200)]
CHECKPOINT_SECONDS = 30
SECONDS = 8


def report_of(rates, second, model):
    """With a checkpoint, if there is a model to go with it."""
    epoch_steps, epoch_rate, checkpoint_bytes = rates
    epochs = range(second * epoch_rate + 1, (second + 1) * epoch_rate + 1)
    return archive.report(epochs, epoch_steps, model=model,
                          checkpoint=bytes(checkpoint_bytes if model else 0))


async def simulate(address, credential, reports):
    """Returns how many of its reports were stored in time."""
    start = time.monotonic() + random.random()
    for second, report in enumerate(reports):
        if time.monotonic() > start + SECONDS:
            return second
        await asyncio.sleep(start + second - time.monotonic())
        reader, writer = await asyncio.open_connection(*address)
        writer.write(f"POST /v1/work/report HTTP/1.0\r\nAuthorization: Bearer {credential}\r\n"
                     f"Content-Length: {len(report)}\r\n\r\n".encode() + report)
        reply = await reader.read()
        writer.close()
        assert b" 200 " in reply[:16], reply
    return len(reports)


def simulate_all(address, credentials, rates, model):
    made = [[report_of(rates, second, sent) for sent in (b"", model)]
            for second in range(SECONDS)]

    def reports(worker):
        return [made[n][(worker + n) % CHECKPOINT_SECONDS == 0] for n in range(SECONDS)]

    async def gather():
        return await asyncio.gather(*(simulate(address, credential, reports(worker))
                                      for worker, credential in enumerate(credentials)))

    return sum(asyncio.run(gather()))


def measure(workload, workers, folder):
    # A model is about a quarter of its checkpoint, and each hidden unit has 20 bytes of it.
    spec = {"target": "y", "preset": "plain", "model": {"hidden": [PACES[workload][2] // 80]}}
    with Daemon() as local:
        trained = local.train(dataset=local.upload(quadrants(100)), epochs=1, **spec)
        model = stored_model(local, trained)
    slurm = FakeSlurm(folder)
    with Daemon("--slurm-max-jobs", workers, env=slurm.env) as daemon:
        dataset = daemon.upload(quadrants(100))
        jobs = [daemon.submit(dataset=dataset, **spec) for _ in range(workers)]
        eventually(lambda: slurm.count == workers)
        version = daemon.get("/openapi.json").json["info"]["version"]
        tickets = (slurm.environment(n + 1)["DESCENTD_WORK_TOKEN"] for n in range(workers))
        claims = (Client(daemon.url, ticket).post("/v1/work/claim", version=version, node="n")
                  for ticket in tickets)
        credentials = [archive.texts_of(claim.body)["credential"] for claim in claims]
        with multiprocessing.Pool(1) as pool:
            stored = pool.apply_async(simulate_all,
                                      (daemon.address, credentials, PACES[workload], model))
            polls = load(f"{daemon.url}/v1/jobs/{jobs[0]['id']}", connections=4, seconds=SECONDS)
            rate = stored.get() / SECONDS
    return [workload, workers, rate, polls.per_second, polls.p99_ms]


def main():
    rows = []
    for workload, workers in RUNS:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(measure(workload, workers, folder))
    print_table("Simulated workers on loopback, beside four connections that poll without pause",
                ["job", "workers", "reports stored a second", "polls a second", "their p99, ms"],
                rows)


if __name__ == "__main__":
    main()
