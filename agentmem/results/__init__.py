"""A `TypedDict` for each result of `Memory` and of `--json`. No command loads this package."""

from agentmem.results.batch import Answer, Refusal, Success, WayOn
from agentmem.results.errors import Advice, ErrorResult, SimilarError
from agentmem.results.layers import InitResult, NoteResult, SavedNote, SetResult, UnsetResult
from agentmem.results.logs import LogResult
from agentmem.results.recall import (
    Context,
    ForgottenMemory,
    ForgottenNote,
    MemoryResult,
    Recalled,
    Remembered,
    RememberedDocument,
)
from agentmem.results.reports import ResumeResult, SessionHealth, StateSummary, StoppedStep
from agentmem.results.steps import (
    BeginResult,
    EachResult,
    FailureGroup,
    Forecast,
    JobResult,
    RewindResult,
    RunResult,
    SessionResult,
    ShownStep,
    StepResult,
    WholeStep,
)
from agentmem.results.upkeep import (
    CompactResult,
    Counts,
    DoctorResult,
    LayerSize,
    Removed,
    StoreSize,
    TransferResult,
)

__all__ = [
    "Advice",
    "Answer",
    "BeginResult",
    "CompactResult",
    "Context",
    "Counts",
    "DoctorResult",
    "EachResult",
    "ErrorResult",
    "FailureGroup",
    "Forecast",
    "ForgottenMemory",
    "ForgottenNote",
    "InitResult",
    "JobResult",
    "LayerSize",
    "LogResult",
    "MemoryResult",
    "NoteResult",
    "Recalled",
    "Refusal",
    "Remembered",
    "RememberedDocument",
    "Removed",
    "ResumeResult",
    "RewindResult",
    "RunResult",
    "SavedNote",
    "SessionHealth",
    "SessionResult",
    "SetResult",
    "ShownStep",
    "SimilarError",
    "StateSummary",
    "StepResult",
    "StoppedStep",
    "StoreSize",
    "Success",
    "TransferResult",
    "UnsetResult",
    "WayOn",
    "WholeStep",
]
