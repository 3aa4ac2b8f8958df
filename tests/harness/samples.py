"""Generated tables, and what a job on one comes to."""

import random

# In place of the small network that most tests name: what a job gets that names nothing.
DEFAULTS = {"model": None, "epochs": None, "batch_size": None, "validation": None}


def quadrants(rows, seed=0):
    """CSV of two numbers, and `y`: whether they have the same sign."""
    rng = random.Random(seed)
    points = [(rng.gauss(0, 1), rng.gauss(0, 1)) for _ in range(rows)]
    return "a,b,y\n" + "".join(f"{a:.3f},{b:.3f},{a * b > 0}\n" for a, b in points)


def outcome(client, job, row=None):
    """All that must repeat to the bit, once the job has succeeded."""
    job = client.wait(job)
    assert job["state"] == "succeeded", job["error"]
    epochs = [{**point, "seconds": None} for point in client.history(job, by="epoch")]
    answer = client.post(f"/v1/jobs/{job['id']}/predict", {"rows": [row or {"a": 0.1, "b": 0.2}]},
                         explain=True)
    return (client.history(job), epochs, job["result"], job["diagnosis"], job["warnings"],
            answer.expect(200), client.get(f"/v1/jobs/{job['id']}/importance").expect(200))
