"""A model as a stored payload: its data set, its settings, its scorer and its index."""

from typing import NamedTuple

from fastmu2v.components.item_space import count_features
from fastmu2v.data.dataset import Dataset, pack_dataset, unpack_dataset, validate_dataset
from fastmu2v.kernels.simd import pad_width
from fastmu2v.model.ann import AnnIndex
from fastmu2v.model.cosine import CosineScorer
from fastmu2v.model.hybrid import HybridScorer
from fastmu2v.model.scorer import Scorer
from fastmu2v.settings import Settings, serialize_settings
from fastmu2v.storage.schema import Payload

_SCORER_TYPES: dict[str, type[Scorer]] = {
    HybridScorer.key: HybridScorer,
    CosineScorer.key: CosineScorer,
}


class ModelFields(NamedTuple):
    data: Dataset
    scorer: Scorer
    losses: list[float]
    ann_index: AnnIndex | None


def pack_model(model: ModelFields) -> Payload:
    payload, scorer = pack_dataset(model.data), model.scorer
    payload.metadata["settings"] = serialize_settings(scorer.settings)
    payload.metadata.update({"losses": model.losses, "scorer": scorer.key})
    payload.update(scorer.save())
    if model.ann_index:
        payload.update(model.ann_index.save())
    return payload


def unpack_model(payload: Payload) -> ModelFields:
    """Invert `pack_model`, without reading the content of any large array."""
    metadata = payload.metadata
    scorer = _SCORER_TYPES[metadata["scorer"]].load(payload, Settings(**metadata["settings"]))
    index = AnnIndex.load(payload) if "index.faiss_index" in payload.arrays else None
    return ModelFields(unpack_dataset(payload), scorer, metadata["losses"], index)


def validate_model(payload: Payload) -> None:
    """Raise `ValueError` unless the packed model is safe for kernels."""
    sizes = validate_dataset(payload)
    data, scorer, _, index = unpack_model(payload)
    sizes["width"] = pad_width(scorer.settings.dim)
    sizes["item_feature_count"] = count_features(data.items)
    scorer.validate(sizes)
    if index:
        index.validate(sizes | {"vector_width": scorer.item_vectors.shape[1]})
