"""Times that CSV spells as numbers, against exact arithmetic."""

import math
import random
from datetime import UTC, datetime, timedelta
from fractions import Fraction

import pytest

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(("unit", "unit_us"), [("s", 10**6), ("ms", 1000), ("us", 1)])
def test_an_epoch_is_cut_to_its_microsecond_however_it_is_spelt(geosieve, unit, unit_us):
    rng = random.Random(0)
    texts = []
    for around_us in [10**8, 10**14, 2 * 10**14, 17 * 10**14, 2**51, 2**52, 2**53, 10**17]:
        for decimals in list(range(9)) * 20:
            whole = around_us // unit_us + rng.randrange(-50, 50)
            fraction = rng.choice(["9" * decimals, "".join(rng.choices("0123456789", k=decimals))])
            texts.append(f"{whole}.{fraction}".rstrip("."))
    geosieve.write("in.csv", "t\n" + "\n".join(texts))
    source = f"'in.csv' WITH (time = 't', time_format = 'epoch_{unit}')"
    rows = geosieve.rows(f"SELECT event_time FROM {source}")
    assert [datetime.fromisoformat(row["event_time"]) for row in rows] == [
        EPOCH + timedelta(microseconds=math.floor(Fraction(text) * unit_us)) for text in texts
    ]
