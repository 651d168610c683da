"""Keeps personal values out of a branch's folder on a developer's machine, and protected values out of its schemas."""

from headwater.errors import UsageError, first_few
from headwater.privacy.marks import Marks
from headwater.privacy.origins import Origins
from headwater.stores.profile import Services


def require_may_copy(services: Services, marks: Marks, origins: Origins, name: str) -> None:
    """Refuses to store this table or these documents in a branch if any column is personal, unless that was allowed."""
    if services.branch and not services.branch.may_copy_personal and marks.is_personal(origins.of_all):
        raise refusal(name, [column for column, origin in origins.columns.items() if marks.is_personal(origin)])


def require_unprotected(services: Services, stored_table: str, name: str) -> None:
    """Refuses to build in a branch a table that the profile protects, since the branch's table would be open."""
    branch = services.branch
    if not branch or branch.may_copy_personal or stored_table not in branch.borrowed.stored_tables:
        return
    if protection := branch.protection_of(stored_table):
        raise UsageError(
            f"{name} has {protection}, which its copy in the branch would lack. "
            "To allow that in this branch, run it once with --copy-personal."
        )


def refusal(name: str, columns: list[str]) -> UsageError:
    named = first_few([each for each in columns if not each.startswith("/")], 5)
    return UsageError(
        f"{name} has personal values{f' ({named})' if named else ''}, which the branch would copy to this machine. "
        "To allow that in this branch, run it once with --copy-personal."
    )
