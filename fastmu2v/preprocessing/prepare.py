"""`prepare`: build a `Dataset` from tables."""

from dataclasses import replace
from typing import Any

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.demo import demo_tables
from fastmu2v.data.options import PrepareOptions
from fastmu2v.data.ragged import Ragged
from fastmu2v.errors import InputError
from fastmu2v.messages import Parameter
from fastmu2v.preprocessing.events import read_events
from fastmu2v.preprocessing.joins import join_entities
from fastmu2v.preprocessing.treatments import validate_treated_columns
from fastmu2v.settings import ProgressCallback, ignore_progress


def prepare(
    events: Any = None,
    *,
    users: Any = None,
    items: Any = None,
    preset: str | None = None,
    progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> Dataset:
    """Build a data set from a table of events and optional tables of users and items.

    A table is a path, a `File`, a directory or glob of parts, a pandas, Arrow or Polars table, a
    dict of columns or a SciPy sparse matrix. With no arguments, this returns the demo data.

    Args:
        events: One row per event, with a user id and an item id. With `preset`, the directory of
            that data set.
        users: A table with a user id column. Its other columns become labels.
        items: A table with an item id column. Its other columns become labels, titles,
            publication times or embeddings.
        preset: A public data set: "movielens-100k", "deskdrop", "globo" or "caixin". Other
            arguments override the preset's. With no directory, MovieLens is downloaded.
        progress: Called with the name of the current stage and its completed fraction.
        **options: Any of the keyword arguments below.

    Keyword Args:
        user_col: The events' user id column. Default: detected by name, such as `user_id`.
        item_col: The events' item id column. Default: detected by name, such as `item_id`.
        time_col: The events' time column, or "none" for input order. Default: detected by name.
        value_col: The column of ratings or event types, or "none" to make every row a like.
            Default: detected by name.
        weight_col: The column of event weights. Weight 0 makes a non-like. Default: all are 1.
        positive: Which values are likes: a comparison such as ">=4", a list such as
            "LIKE,FOLLOW", or "all". Default: ">=1" on a 0/1 scale, ">=4" on a five-point scale
            and ">=7" on a ten-point scale. Required for other scales and for event types.
        drop_incomplete: Drop events with a blank time, value or weight. Default: False, which
            raises an error for them.
        min_user_events: Drop the events of users who have fewer. Default: 1.
        max_user_events: Drop the events of users who have more. Default: no limit.
        user_fields: Columns of the events that become user labels, as a list or "a,b". Each user
            takes the earliest non-blank value.
        item_fields: Columns of the events that become item labels, likewise.
        treat: Treatments by column name, such as {"zip": "category", "user.age": [30, 50]}. A
            treatment is "category", "number", "flag", "year", "text", "title", "name", "url",
            "agent", "published", "embedding", "id", "ignore" or a list of bucket edges. Three take
            an argument: "category:/" (separators), "number:10" (bucket count) and
            "published:day-first" (time format). Default: inferred from names and values.
        stop_words: Words to omit from text: a list, a UTF-8 file or "english". Default: none.
        min_word_length: Omit shorter words from text. Default: 2.
        min_word_count: Omit words that occur less often in their column. Default: 1.
        letters_only: Omit words that contain digits. Default: False.
        sep: The column separator of text files, such as ";" or "tab". Default: detected.
        skip: Lines to skip at the top of the events file. Default: those above the header.
        encoding: The encoding of text files. Default: detected among UTF-8, UTF-16 and cp1252.
        decimal: The decimal mark, "." or ",". Default: detected in each column.
        time_format: "s", "ms", "us", "ns", "excel", "iso", "day-first", "month-first",
            "year-first", "named-month" or a pattern such as "%d.%m.%Y". Default: detected.
        header: The column names, as a list or "a,b", if the events file has no header row.
        users_header: The column names, if the users file has no header row.
        items_header: The column names, if the items file has no header row.

    Returns:
        The data set. `rules`, `users.rules` and `items.rules` report what was detected and counted.

    Raises:
        InputError: A table is unreadable, ambiguous or over a limit, or no event is a like.
        SettingError: An option or the preset is unknown, or has an invalid value.
    """
    prepare_options = PrepareOptions.from_mapping(options)  # validates before any download
    if preset is not None:
        from fastmu2v.preprocessing.presets import load_preset

        overrides = {"users": users, "items": items, **options}
        data = prepare(progress=progress, **load_preset(preset, events, overrides))
        assert data.report is not None
        return replace(data, report=replace(data.report, preset=preset))
    if events is not None:
        return _build_dataset(events, users, items, prepare_options, progress)
    if users is not None or items is not None or prepare_options != PrepareOptions():
        raise InputError("There are no events to prepare. Pass their table as the first argument.")
    return demo_data()


def demo_data(seed: int = 0) -> Dataset:
    """Generate and prepare the demo data: about 30,000 ratings of 512 articles by 1,020 readers.

    20 readers and 12 articles have labels but no events, to demonstrate cold start.

    Args:
        seed: Random seed. Equal seeds give equal data sets.

    Returns:
        The data set. Ids look like "reader-0001" and "article-001", and `rules["demo"]` is True.

    Raises:
        ValueError: `seed` is negative.
    """
    events, users, items = demo_tables(seed)
    data = prepare(events, users=users, items=items)
    assert data.report is not None
    table_report = replace(data.report.table, source="the demo data")
    return replace(data, report=replace(data.report, table=table_report, is_demo=True))


def _build_dataset(
    event_source: Any,
    user_source: Any,
    item_source: Any,
    options: PrepareOptions,
    progress: ProgressCallback,
) -> Dataset:
    progress("Reading events", 0.0)
    events = read_events(event_source, options)
    schema, report = events.schema, events.report
    arrays: dict[str, Any] = events.arrays
    if not report.like_count:
        raise InputError(
            t"No event in {report.table.source} is a like by the rule {schema.positive!r}. "
            t"Change {Parameter('positive')}; 'all' makes every row a like."
        )
    progress("Reading items", 0.5)
    items, item_rows = join_entities("item", events, item_source, options)[:2]
    progress("Reading users", 0.6)
    users, user_rows, order = join_entities("user", events, user_source, options)
    validate_treated_columns(options, users.schema, items.schema)
    progress("Sorting events", 0.9)
    assert order is not None
    del events, user_rows
    for name in arrays:  # one at a time, so that each frees its unsorted copy
        arrays[name] = arrays[name][order.indices]
    data = Dataset(
        users=users,
        items=items,
        events=Ragged(order.offsets, item_rows[order.indices]),
        latest_wins=schema.latest_wins,
        schema=schema,
        report=report,
        **arrays,
    )
    progress("Sorting events", 1.0)
    return data
