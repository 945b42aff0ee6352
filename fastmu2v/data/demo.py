"""Generated demo data: readers who rate articles over eight weeks."""

import numpy as np
import pyarrow as pa

_SUBJECTS = {
    "cooking": ["Sourdough", "Street Food", "Fermenting", "Fresh Pasta"],
    "travel": ["Night Trains", "Island Hopping", "City Breaks", "Mountain Huts"],
    "science": ["Black Holes", "Gene Editing", "Coral Reefs", "Volcanoes"],
    "technology": ["Home Servers", "Compilers", "Robots", "Encryption"],
    "sport": ["Marathons", "Road Cycling", "Climbing", "Football Tactics"],
    "money": ["Index Funds", "Pensions", "Mortgages", "Freelancing"],
    "music": ["Jazz Piano", "Synthesizers", "Opera", "Vinyl Records"],
    "garden": ["Tomatoes", "Beekeeping", "Roses", "Composting"],
}
_HEADLINES = {
    "guide": ["A First Guide to {}", "{} Step by Step", "{} on a Budget", "{} in a Weekend"],
    "story": ["A Year of {}", "The Secret History of {}", "In Love with {}", "{} at Dawn"],
    "analysis": ["{} in Numbers", "The Future of {}", "Five Myths about {}", "{} Explained"],
    "opinion": ["In Defence of {}", "Rethinking {}", "The Trouble with {}", "Enough of {}"],
}
_OCCUPATIONS = [
    "chef",
    "pilot",
    "researcher",
    "engineer",
    "coach",
    "accountant",
    "teacher",
    "farmer",
]
_START_TIME = np.datetime64("2024-01-01T00:00:00")
_SECONDS_PER_DAY = 86_400
_DAY_COUNT = 56
_WARM_USER_COUNT, _COLD_USER_COUNT, _COLD_ITEM_COUNT = 1_000, 20, 12


def demo_tables(seed: int = 0) -> tuple[pa.Table, pa.Table, pa.Table]:
    """Generate the input tables of the demo data, as an example of what `prepare` accepts.

    About 30,000 ratings of 512 articles by 1,020 readers. The last 20 readers and the last 12
    articles have labels but no events.

    Args:
        seed: Random seed. Equal seeds give equal tables.

    Returns:
        Three Arrow tables: the events (user_id, item_id, rating, timestamp), the users (user_id,
        age, gender, occupation) and the items (item_id, title, topic, format, published).

    Raises:
        ValueError: `seed` is negative.
    """
    rng = np.random.default_rng(seed)
    topics, formats = list(_SUBJECTS), list(_HEADLINES)
    articles = [
        (headline.format(subject), topic_code, 4 * topic_code + subject_index, format_code)
        for topic_code, subjects in enumerate(_SUBJECTS.values())
        for subject_index, subject in enumerate(subjects)
        for format_code, headlines in enumerate(_HEADLINES.values())
        for headline in headlines
    ]
    titles, *codes = zip(*(articles[row] for row in rng.permutation(len(articles))), strict=True)
    topic_codes, subject_codes, format_codes = map(np.array, codes)
    item_count, user_count = len(titles), _WARM_USER_COUNT + _COLD_USER_COUNT
    warm_item_count = item_count - _COLD_ITEM_COUNT
    publication_days = np.sort(rng.uniform(-_DAY_COUNT / 2, _DAY_COUNT - 1, item_count))
    publication_days[warm_item_count:] = _DAY_COUNT

    # Labels explain part of a user's preferences. The rest is observable only in the events.
    occupations = rng.integers(len(_OCCUPATIONS), size=user_count)
    ages = rng.integers(18, 76, user_count)
    genders = rng.integers(2, size=user_count)
    topic_affinity = 2.0 * np.eye(len(topics))[occupations]
    topic_affinity += rng.normal(0, 0.9, (user_count, len(topics)))
    topic_affinity += np.outer((ages - 46) / 17, rng.normal(0, 0.5, len(topics)))
    topic_affinity += rng.normal(0, 0.25, (2, len(topics)))[genders]
    subject_affinity = rng.normal(0, 0.8, (user_count, subject_codes.max() + 1))
    affinity = topic_affinity[:, topic_codes] + subject_affinity[:, subject_codes]
    affinity += rng.normal(0, 0.4, (user_count, len(formats)))[:, format_codes]
    item_bias = rng.normal(0, 0.6, item_count)

    utility = (affinity + item_bias)[:_WARM_USER_COUNT, :warm_item_count]
    event_counts = np.clip(rng.lognormal(3.25, 0.55, _WARM_USER_COUNT), 3, 150)
    ranks = np.argsort(np.argsort(-(utility + rng.gumbel(size=utility.shape)), axis=1), axis=1)
    user_rows, item_rows = np.nonzero(ranks < event_counts[:, None])
    event_count = len(user_rows)
    centered_utility = (utility - utility.mean(axis=1, keepdims=True))[user_rows, item_rows]
    ratings = np.clip(np.rint(2.6 + 0.5 * centered_utility + rng.normal(0, 0.7, event_count)), 1, 5)
    # Most of an item's events occur in the first days after its publication.
    first_days = np.maximum(publication_days[item_rows], 0)
    delays = np.where(publication_days[item_rows] < 0, rng.uniform(0, _DAY_COUNT, event_count), 0)
    days = first_days + (delays + rng.exponential(5, event_count)) % (_DAY_COUNT - first_days)
    order = np.argsort(days, kind="stable")

    user_ids = np.array([f"reader-{number:04}" for number in range(1, user_count + 1)])
    item_ids = np.array([f"article-{number:03}" for number in range(1, item_count + 1)])
    events = {
        "user_id": user_ids[user_rows[order]],
        "item_id": item_ids[item_rows[order]],
        "rating": ratings[order].astype(np.int8),
        "timestamp": _START_TIME + (days[order] * _SECONDS_PER_DAY).astype("timedelta64[s]"),
    }
    users = {
        "user_id": user_ids,
        "age": ages,
        "gender": np.array(["F", "M"])[genders],
        "occupation": np.array(_OCCUPATIONS)[occupations],
    }
    items = {
        "item_id": item_ids,
        "title": list(titles),
        "topic": np.array(topics)[topic_codes],
        "format": np.array(formats)[format_codes],
        "published": _START_TIME + (publication_days * _SECONDS_PER_DAY).astype("timedelta64[s]"),
    }
    return pa.table(events), pa.table(users), pa.table(items)
