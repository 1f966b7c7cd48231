"""What a forge has, alike for GitHub and Gitea. Times are by its clock, in whole seconds."""

from dataclasses import dataclass
from typing import Literal

CheckState = Literal["pending", "passed", "neutral", "failed"]


@dataclass(frozen=True)
class Repository:
    default_branch: str
    can_push: bool | None
    """None if the forge does not say, as to a token of Actions."""


@dataclass(frozen=True)
class Issue:
    number: int
    url: str
    title: str
    body: str
    author: str
    state: str
    labels: tuple[str, ...]
    created_at: float
    updated_at: float
    is_pull: bool
    closed_at: float | None


@dataclass(frozen=True)
class Labelled:
    id: int
    by: str
    at: float
    renamed_since: bool
    latest: int
    """The id of the issue's latest labelling, with any label."""


@dataclass(frozen=True)
class Comment:
    id: int
    url: str
    author: str
    body: str
    created_at: float
    updated_at: float


@dataclass(frozen=True)
class Pull:
    number: int
    url: str
    title: str
    body: str
    state: str
    """It is open, closed or merged."""
    draft: bool
    branch: str
    head: str
    base: str
    base_head: str
    created_at: float
    conflict: bool | None
    """None if it is not known. Gitea says True while it works that out, so confirm it with git."""


@dataclass(frozen=True)
class Check:
    id: str
    name: str
    state: CheckState
    """A neutral one, such as one that was skipped, speaks neither for nor against a commit."""
    description: str
    url: str
    job: int | None = None
    """The job of GitHub Actions that has its log."""


@dataclass(frozen=True)
class Review:
    id: int
    author: str
    state: str
    """It is approved, changes_requested, commented or dismissed."""
    body: str
    commit: str
    at: float


@dataclass(frozen=True)
class LineComment:
    id: int
    author: str
    """Not always the reviewer: Gitea files anyone's reply under the review."""
    path: str
    line: int | None
    body: str
