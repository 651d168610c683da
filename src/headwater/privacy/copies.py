"""Keeps personal values out of a branch's folder, which is on a developer's own machine."""

from headwater.errors import UsageError, first_few
from headwater.privacy.marks import Marks
from headwater.privacy.origins import Origins
from headwater.stores.profile import Services


def require_may_copy(services: Services, marks: Marks, origins: Origins, name: str) -> None:
    """Refuses to store this table or these documents in a branch if any column is personal, unless that was allowed."""
    if services.branch and not services.branch.may_copy_personal and marks.is_personal(origins.of_all):
        raise refusal(name, [column for column, origin in origins.columns.items() if marks.is_personal(origin)])


def refusal(name: str, columns: list[str]) -> UsageError:
    named = first_few([each for each in columns if not each.startswith("/")], 5)
    return UsageError(
        f"{name} has personal values{f' ({named})' if named else ''}, which the branch would copy to this machine. "
        "To allow that in this branch, run it once with --copy-personal."
    )
