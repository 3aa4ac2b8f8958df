"""Accuracy on public text tables with default settings, beside TF-IDF with logistic regression.

The tables come from the Debian packages r-cran-modeldata and fortunes, which are downloaded and
unpacked but not installed. The first has 5,000 of McAuley and Leskovec's Amazon reviews of food.
"""

import gzip
import lzma
import os
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import pandas as pd
import rdata
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from harness import Daemon
from report import print_table

FEWEST_FORTUNES = 500  # of a category


def unpack(package, folder):
    subprocess.run(["apt-get", "download", "-qq", package], cwd=folder, check=True)
    (archive,) = folder.glob(f"{package}_*.deb")
    subprocess.run(["dpkg-deb", "--extract", archive, folder], check=True)


def read_r_object(serialized):
    with warnings.catch_warnings(action="ignore"):  # of classes that are read as plain data frames
        return rdata.conversion.convert(rdata.parser.parse_data(serialized, extension=".rds"))


def reviews(folder):
    """Its own training and test rows. R keeps a package's objects in one file, with an index."""
    unpack("r-cran-modeldata", folder)
    data = folder / "usr/lib/R/site-library/modeldata/data"
    places = read_r_object(gzip.decompress((data / "Rdata.rdx").read_bytes()))["variables"]
    objects = (data / "Rdata.rdb").read_bytes()
    for name in "training_data", "testing_data":
        start, size = places[name]
        # After four bytes of size and one that names the compression.
        table = read_r_object(lzma.decompress(objects[start + 5:start + size], lzma.FORMAT_RAW,
                                              filters=[{"id": lzma.FILTER_LZMA2}]))
        yield pd.DataFrame({"text": table["review"], "label": table["score"].astype(str)})


def fortunes(folder):
    """Every fifth is a test row."""
    unpack("fortunes", folder)
    rows = []
    for path in sorted((folder / "usr/share/games/fortunes").glob("*.u8")):
        texts = [text for text in path.read_text().split("\n%\n") if text.strip()]
        if len(texts) >= FEWEST_FORTUNES:
            rows += [(text, path.stem) for text in texts]
    table = pd.DataFrame(rows, columns=["text", "label"]).drop_duplicates("text")
    table = table.sample(frac=1, random_state=0, ignore_index=True)
    return table[table.index % 5 != 4], table[4::5]


def ours(train, test):
    """The accuracy, and the seconds of CPU time."""
    before = os.times()
    with Daemon("--workers", 1) as daemon:
        train, test = (daemon.upload(rows.to_csv(index=False)) for rows in (train, test))
        job = daemon.train(dataset=train, target="label")
        scores = daemon.post(f"/v1/jobs/{job['id']}/evaluate", {"dataset": test["id"]}).expect(200)
    after = os.times()
    return scores["accuracy"], (after.children_user + after.children_system
                                - before.children_user - before.children_system)


def peer(vectorizer, classifier):
    def run(train, test):
        start = time.process_time()
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            model = make_pipeline(vectorizer, classifier).fit(train["text"], train["label"])
            return model.score(test["text"], test["label"]), time.process_time() - start

    return run


CONTENDERS = {
    "descentd": ours,
    "scikit-learn": peer(TfidfVectorizer(), LogisticRegression()),
    "with pairs and a tuned C": peer(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
                                     LogisticRegressionCV(Cs=[1, 10, 100], cv=3)),
}


def main():
    rows = []
    for table in reviews, fortunes:
        with tempfile.TemporaryDirectory() as folder:
            train, test = table(Path(folder))
        figures = [run(train, test) for run in CONTENDERS.values()]
        rows.append([table.__name__, len(train), train["label"].nunique(),
                     *(f"{accuracy:.1%} in {seconds:.1f} s" for accuracy, seconds in figures)])
    print_table("Accuracy on held-out text, and CPU time",
                ["table", "rows", "classes", *CONTENDERS], rows)


if __name__ == "__main__":
    main()
