"""Request and response schemas, and their limits.

A `type` alias would become a separate OpenAPI component, so those of fields are plain assignments.
"""

from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    StringConstraints,
    field_validator,
)

from fastmu2v.data.limits import MAX_ID_BYTES

MAX_BODY_BYTES = 1 << 20
MAX_K = 1_000
MAX_BATCH_SIZE = 1_000  # users, or new items
MAX_RESULT_ROWS = 100_000  # users times k
MAX_HISTORY_LENGTH = 10_000
MAX_FILTER_IDS = 100_000
MAX_FIELDS = 100
MAX_VALUES_PER_FIELD = 100

type ResponseBody = dict[str, Any]

ShortText = Annotated[str, StringConstraints(max_length=MAX_ID_BYTES)]
LongText = Annotated[str, StringConstraints(max_length=MAX_BODY_BYTES)]
EntityId = ShortText | StrictInt
FilterIds = Annotated[list[EntityId], Field(max_length=MAX_FILTER_IDS)]
LabelValue = ShortText | StrictBool | StrictInt | float
LabelValues = Annotated[list[LabelValue], Field(max_length=MAX_VALUES_PER_FIELD)]
Labels = Annotated[
    dict[ShortText, LabelValue | LabelValues | None],
    Field(max_length=MAX_FIELDS, examples=[{"age": 27}]),
]
MetadataValue = LongText | StrictBool | StrictInt | float


def build_error_detail(message: str, *location: str) -> list[dict[str, Any]]:
    """Return a `detail` in the format of FastAPI's validation errors, which all errors use."""
    return [{"loc": location, "msg": message}]


class BaseRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class UserQuery(BaseRequest):
    user: ShortText
    k: int = Field(10, ge=1, le=MAX_K)

    @classmethod
    def build_openapi_parameters(cls) -> list[dict[str, Any]]:
        """Return the fields as OpenAPI query parameters."""
        fields = cls.model_json_schema()["properties"].items()
        return [
            {"name": name, "in": "query", "required": "default" not in schema, "schema": schema}
            for name, schema in fields
        ]


class UserFields(BaseRequest):
    """A known `user`, or a new user with `labels`, a `history` of liked items, both or neither."""

    user: EntityId | None = None
    labels: Labels | None = None
    history: Annotated[list[EntityId], Field(max_length=MAX_HISTORY_LENGTH)] | None = None


class RecommendOptions(BaseRequest):
    k: int = Field(10, ge=1, le=MAX_K)
    only: FilterIds | None = None
    exclude: FilterIds | None = None
    where: Labels | None = None
    keep_seen: bool = False
    ignore: list[ShortText] = Field([], max_length=MAX_FIELDS)
    diversity: float = Field(0, ge=0, le=1)
    explore: float = Field(0, ge=0, le=1)
    seed: int = Field(0, ge=0, lt=2**63)


class RecommendRequest(RecommendOptions, UserFields):
    model_config = ConfigDict(json_schema_extra={"examples": [{"history": [], "k": 10}]})


class BatchRequest(RecommendOptions):
    users: list[EntityId] = Field(min_length=1, max_length=MAX_BATCH_SIZE)


class ExplainRequest(UserFields):
    item: EntityId


class SimilarQuery(BaseRequest):
    user: ShortText | None = None
    item: ShortText | None = None
    label: ShortText | None = None
    kind: Literal["items", "users", "item-labels", "user-labels"] | None = None
    k: int = Field(10, ge=1, le=MAX_K)


class NewItem(BaseRequest):
    """An id with metadata fields, like a row of the table of items."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[ShortText, MetadataValue | list[MetadataValue] | None]
    item_id: Annotated[ShortText, Field(pattern=r"\S")] | StrictInt


class AddItemsRequest(BaseRequest):
    items: list[NewItem] = Field(
        min_length=1, max_length=MAX_BATCH_SIZE, examples=[[{"item_id": "new", "title": "News"}]]
    )

    @field_validator("items")
    @classmethod
    def _validate_field_count(cls, items: list[NewItem]) -> list[NewItem]:
        if len({field for item in items for field, _ in item}) > MAX_FIELDS:
            raise ValueError(f"items may have at most {MAX_FIELDS} distinct fields in total")
        return items


class ScoredItem(BaseModel):
    item_id: str
    score: float
    title: str | None = None


class RecommendationList(BaseModel):
    user_id: str
    source: Literal["history", "labels", "popular"] | None = Field(
        description="What the list is based on; null if it is empty."
    )
    items: list[ScoredItem]


class BaseResponse(BaseModel):
    notes: list[str] = Field(description="What was ignored, such as an unknown id.")


class RecommendResponse(BaseResponse, RecommendationList):
    pass


class BatchResponse(BaseResponse):
    lists: list[RecommendationList]


class TableResponse(BaseResponse):
    rows: list[dict[str, Any]]


class AddItemsResponse(BaseResponse):
    added: int = Field(description="The number of ids that were new.")
