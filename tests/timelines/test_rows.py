import random

import pyarrow as pa
import pytest

from icuflow.timelines.assemble import assemble_timelines
from icuflow.timelines.rows import extract_input_events
from icuflow.timelines.schema import EVENTS_SCHEMA
from tests.builders import DICTIONARY, make_rows, make_stays
from tests.features.test_kernel_properties import INPUTS, MEASURED, generate_events


@pytest.mark.parametrize("seed", range(40))
def test_events_added_to_stored_rows_give_the_rows_of_one_batch(seed):
    generator = random.Random(seed)
    stays, events = make_stays({}, {}), generate_events(generator, MEASURED + INPUTS, stay_count=2)
    split_index = generator.randint(0, len(events))

    stored_events = extract_input_events(make_rows(events[:split_index], stays), list(DICTIONARY))
    new_events = pa.Table.from_pylist(events[split_index // 2 :], EVENTS_SCHEMA)

    result = assemble_timelines(stays, pa.concat_tables([new_events, stored_events]), DICTIONARY)
    assert result.rows.equals(make_rows(events, stays))
