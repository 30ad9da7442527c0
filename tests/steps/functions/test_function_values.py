"""Typed arguments and results, and exceptions that are kept as results."""

import asyncio
import socket
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum, Flag
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, TypedDict, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
import pytest

from agentmem import BadInput, NeedsDecision

pytestmark = pytest.mark.sqlite_only
T = TypeVar("T")
Seat = NewType("Seat", int)


class Cabin(Enum):
    ECONOMY = "economy"
    FIRST = (1, "a")


class Extras(Flag):
    MEAL = 1
    BAG = 2


@dataclass(frozen=True, slots=True)
class Approved:
    by: str


@dataclass(frozen=True)
class Rejected:
    by: str


@dataclass
class Route:
    day: date
    cabin: Cabin = Cabin.ECONOMY
    onward: "list[Route]" = field(default_factory=list)


@dataclass
class Price:
    cents: int

    def __post_init__(self):
        self.cents *= 100
        self.label = f"{self.cents} cents"


@dataclass
class Page(Generic[T]):
    items: list[T]


class Leg(NamedTuple):
    start: datetime
    hours: timedelta


class Row(TypedDict, total=False):
    id: UUID
    paid: Decimal


class Ticket(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(strict=True, extra="forbid")

    number: UUID = pydantic.Field(default_factory=lambda: UUID(int=7), alias="ticketNumber")
    scan: bytes = b"\xff\x00"
    pin: pydantic.SecretStr = pydantic.SecretStr("1234")
    link: pydantic.HttpUrl = pydantic.HttpUrl("https://example.com/a")
    days: dict[int, set[date]] = {1: {date(2027, 1, 2)}}
    cabin: Cabin = Cabin.ECONOMY
    route: Route = Route(date(2027, 1, 2))

    @pydantic.computed_field
    def size(self) -> int:
        return len(self.scan)


class Socketed(pydantic.BaseModel, arbitrary_types_allowed=True):
    link: socket.socket


SUMMER = datetime(2027, 7, 1, 12, tzinfo=ZoneInfo("Europe/Lisbon"))
VALUES = [
    (bytes, b"\xff\x00"),
    (Path, Path("a/b.txt")),
    (date, date(2027, 1, 2)),
    (datetime, SUMMER),
    (Cabin, Cabin.FIRST),
    (Extras, Extras.MEAL | Extras.BAG),
    (float, float("inf")),
    (Seat, 12),
    (Literal["a", "b"], "a"),
    (Annotated[Decimal, "euros"], Decimal("1.10")),
    (IPv4Address, IPv4Address("127.0.0.1")),
    (tuple[int, date], (1, date(2027, 1, 2))),
    (tuple[Path, ...], (Path("a"), Path("b"))),
    (frozenset[Cabin], frozenset([Cabin.FIRST])),
    (Sequence[date], [date(2027, 1, 2)]),
    (dict[int, list[bytes]], {1: [b"a"]}),
    (dict[tuple[int, str], Cabin], {(1, "a"): Cabin.ECONOMY}),
    (dict[str, Any], {"1": b"\xff", "b": [1, None]}),
    (Counter[str], Counter("aab")),
    (defaultdict[date, int], defaultdict(None, {date(2027, 1, 2): 1})),
    (Route, Route(date(2027, 1, 2), Cabin.FIRST, [Route(date(2027, 1, 3))])),
    (Route | None, None),
    (Price, Price(3)),
    (Page[Approved], Page([Approved("a")])),
    (Leg, Leg(datetime(2027, 1, 2, tzinfo=UTC), timedelta(hours=2, microseconds=1))),
    (Row, {"id": UUID(int=1), "paid": Decimal(2)}),
    (Approved | Rejected, Approved("a")),
    (Approved | Rejected, Rejected("a")),
    (list[Approved | Rejected | str], [Rejected("a"), "b", Approved("c")]),
    (list[Approved] | list[Rejected], [Rejected("a")]),
    (str | Path, Path("a")),
    (Path | str, "a"),
    (date | datetime, datetime(2027, 1, 2)),
    (Ticket, Ticket()),
    (list[Ticket], [Ticket()]),
    (pydantic.RootModel[list[date]], pydantic.RootModel[list[date]]([date(2027, 1, 2)])),
]


@pytest.mark.parametrize(("annotation", "value"), VALUES, ids=lambda each: str(each)[:30])
def test_a_value_goes_in_and_comes_back_as_its_type(memory, annotation, value):
    calls = []

    @memory.once("echo")
    def echo(given) -> annotation:
        calls.append(given)
        return given

    for result in (echo(value), echo(value)):
        assert result == value
        assert type(result) is type(value)
        assert repr(result) == repr(value)
    assert len(calls) == 1


def test_other_typed_arguments_make_a_step_changed(memory):
    memory.step(
        "decide",
        repr,
        Approved("a"),
    )
    for other in (Rejected("a"), Approved("b"), {"by": "a"}):
        with pytest.raises(NeedsDecision, match="was:"):
            memory.step("decide", repr, other)


@pytest.mark.parametrize(
    "annotation", [socket.socket, Iterator[int], list[socket.socket], Socketed, int | socket.socket]
)
def test_a_return_type_that_cannot_be_stored_is_refused_before_the_call(memory, annotation):
    def connect() -> annotation:
        raise AssertionError("it was called")

    for call in (memory.once("connect")(connect), lambda: memory.step("connect", connect)):
        with pytest.raises(BadInput, match="cannot be stored"):
            call()
    assert memory.sessions() == []


def test_an_annotation_may_be_text_that_names_a_local_class(memory):
    @dataclass
    class Local:
        day: "date"

    @memory.once("make")
    def make(other: "NotImported") -> "list[Local]":  # noqa: F821
        return [Local(date(2027, 1, 2))]

    assert make(1) == make(1) == [Local(date(2027, 1, 2))]


def test_a_type_variable_is_the_class_that_is_given(memory):
    def extract(kind: type[T], by: str) -> list[T]:
        return [kind(by)]

    for kind in (Approved, Rejected, Approved):
        assert memory.step(kind.__name__, extract, kind, "a") == [kind("a")]


def test_without_an_annotation_a_typed_result_is_kept_as_json(memory):
    for _ in range(2):
        assert memory.step("ask", lambda: Approved("a")) == {"by": "a"}


def test_a_result_that_does_not_fit_is_not_lost(memory):
    def fetch() -> Route:
        return "no route"

    with pytest.raises(NeedsDecision, match="is done, but its result does not fit"):
        memory.step("fetch", fetch)
    assert memory.show("fetch")["data"] == "no route"
    memory.settle("fetch", done=True, data={"day": "2027-01-02"})
    assert memory.step("fetch", fetch) == Route(date(2027, 1, 2))


def test_an_argument_that_cannot_be_compared_is_refused_unless_ignored(memory):
    class ShopClient:
        pass

    def send(client, progress, text):
        return text

    with pytest.raises(BadInput, match="object cannot be compared"):
        memory.once("send")(send)(ShopClient(), object(), "a")
    send = memory.once("send", ignore="progress")(send)
    assert send(ShopClient(), object(), "a") == send(ShopClient(), 5, "a") == "a"


class SoldOut(Exception):
    def __init__(self, hotel, until: date):
        super().__init__(f"{hotel} is sold out")
        self.hotel, self.until, self.connection = hotel, until, object()


class Closed(SoldOut):
    pass


def test_a_kept_error_is_raised_again_without_another_call(memory):
    calls = []

    @memory.once("book/{hotel}", keep_errors=(SoldOut,), retries=2)
    async def book(hotel):
        calls.append(hotel)
        raise Closed(hotel, date(2027, 1, 2))

    for _ in range(2):
        with pytest.raises(Closed, match=r"^A is sold out$") as caught:
            asyncio.run(book("A"))
        assert (caught.value.hotel, caught.value.until) == ("A", date(2027, 1, 2))
    assert calls == ["A"]
    assert memory.errors() == []
    with pytest.raises(NeedsDecision, match="raised Closed, which is not in keep_errors"):
        asyncio.run(memory.step("book/A", book.__wrapped__, "A"))


def test_a_kept_system_error_has_its_number_and_file(memory):
    for _ in range(2):
        with pytest.raises(FileNotFoundError) as caught:
            memory.step("read", open, "missing.txt", keep_errors=OSError)
        assert (caught.value.errno, caught.value.filename) == (2, "missing.txt")
    assert memory.done("read")


def test_what_may_have_happened_is_never_kept_as_an_error(memory):
    def book():
        raise SoldOut("A", None) from TimeoutError()

    with pytest.raises(SoldOut):
        memory.step("book", book, keep_errors=(SoldOut,))
    assert memory.show("book")["status"] == "interrupted"
