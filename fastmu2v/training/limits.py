"""Reject a run that cannot fit in memory before it starts."""

import psutil

from fastmu2v.data.dataset import Dataset
from fastmu2v.errors import SettingError
from fastmu2v.kernels.simd import pad_width
from fastmu2v.messages import Parameter
from fastmu2v.settings import Settings

_PEAK_VECTOR_COUNTS = {"paper": (1, 3, 2), "default": (2, 10, 8)}  # per user, item and label


def require_memory(data: Dataset, settings: Settings) -> None:
    user_count, item_count = len(data.users), len(data.items)
    label_count = len(data.users.vocabulary) + len(data.items.vocabulary)
    per_user, per_item, per_label = _PEAK_VECTOR_COUNTS[settings.recipe]
    vector_count = per_user * user_count + per_item * item_count + per_label * label_count
    required_bytes = vector_count * pad_width(settings.dim) * 4
    if required_bytes > (total_bytes := psutil.virtual_memory().total):
        raise SettingError(
            t"{user_count:,} users, {item_count:,} items and {label_count:,} labels at "
            t"{Parameter('dim', settings.dim)} need about {required_bytes / 1e9:,.1f} GB to train, "
            t"and this machine has {total_bytes / 1e9:,.1f} GB. Use a smaller {Parameter('dim')}."
        )
