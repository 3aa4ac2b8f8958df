"""Made-up reviews, whose verdict is in a word and in whether "not" comes just before it."""

import random

FILLER = [f"word{n}" for n in range(150)]


def reviews(count, seed=0):
    draw = random.Random(seed)
    rows = []
    for _ in range(count):
        good, negated = draw.random() < 0.5, draw.random() < 0.3
        word = draw.choice(["tasty", "köstlich"] if good != negated else ["stale", "bland"])
        before, after = (" ".join(draw.choices(FILLER, k=draw.randint(1, 4))) for _ in "ab")
        rows.append({"review": f"{before}, {'not ' * negated}{word}! {after}.",
                     "weight": round(draw.random(), 3), "shop": draw.choice(["north", "south"]),
                     "verdict": "good" if good else "bad"})
    return rows
