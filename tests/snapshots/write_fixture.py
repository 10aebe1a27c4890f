"""Writes a model in the newest format: `python -m tests.snapshots.write_fixture`.

Run it once for each new format. The models of earlier formats stay, and must keep opening.
"""

import shutil
import tempfile
from pathlib import Path

from stream_nb.snapshots.format import FORMAT_VERSION
from tests.cli import run

FOLDER = Path(__file__).with_name("models")
SETTINGS = """
label = "y"
time = "at"
half_life = "2d"
alpha = 0.5
[fields]
size = "numeric"
colour = "categorical"
age = { kind = "binned", edges = [30, 40] }
price = "binned"
body = "text"
title = "bernoulli"
tags = "complement"
"""
RECORDS = """at,size,colour,age,price,body,title,tags,y
2024-01-01,1.5,red,25,3,see you at noon,lunch,food friends,ham
2024-01-02,7.0,blue,45,900,win a prize now,win now,money,spam
2024-01-02,2.5,red,35,4,noon is fine,re lunch,food,ham
2024-01-04,6.0,red,41,700,a prize for you,prize,money luck,spam
"""
MORE = "2024-01-05,3.0,green,33,5,see a prize,lunch now,luck,ham\n"
EVENTS = """id,at,amount,note,y
a,1000,900,gift cards,
b,1001,5,fine day,
c,1002,7,fine,
b,1003,,,odd
early,1004,,,fraud
"""
LATE = "--label y --id id --time at --label-wait 100s --default-label ok --numeric amount"


def learn(model, text, scratch):
    source, config = scratch / "records.csv", scratch / "settings.toml"
    source.write_text(text)
    config.write_text(SETTINGS)
    run("learn", source, "--config", config, "--model", model)
    return source


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        learn(Path(name, "model"), RECORDS, Path(name))
        (snapshot,) = Path(name, "model").glob("*.snapshot")
        target = FOLDER / f"format-{FORMAT_VERSION}"
        target.mkdir(parents=True, exist_ok=True)
        shutil.copy(snapshot, target / "00000001-20240105T000000Z.snapshot")
        (source := Path(name, "events.csv")).write_text(EVENTS)
        run("learn", source, *LATE.split(), "--model", Path(name, "late"), "--output", "-")
        shutil.rmtree(target := FOLDER / f"format-{FORMAT_VERSION}-waiting", ignore_errors=True)
        shutil.copytree(Path(name, "late/events"), target / "events")
        (snapshot,) = Path(name, "late").glob("*.snapshot")
        shutil.copy(snapshot, target / "00000001-20240105T000000Z.snapshot")
