"""Reads a run's configuration, as Airflow's trigger form sends it."""

from collections.abc import Mapping
from typing import Any

from headwater.errors import ActionError, suggest
from headwater.ledger.intent import Accept, Backfill, Build, Intent, Interval, Replay, Resume, Rollback, Withdraw

Form = Mapping[str, Any]
_FIELDS = {
    "run": ("models",),
    "rollback": ("to_release",),
    "resume": (),
    "backfill": ("from", "to"),
    "replay": ("days",),
    "accept": ("delivery", "doubt"),
    "withdraw": ("delivery",),
}


def is_dry_run(form: Form) -> bool:
    return _is_ticked(form, "dry_run")


def intent_of(form: Form, *, is_by_hand: bool, user: str | None = None) -> Intent:
    """A field that is left over from another action does no harm, unless no action was chosen, which may be a slip."""
    action = _action(form)
    if action == "run" and (stray := sorted(_given(form) - {"models"})):
        meant = next(name for name, fields in _FIELDS.items() if stray[0] in fields)
        raise ActionError(f"`{stray[0]}` is not for the action 'run'. Choose '{meant}', or leave it empty.")
    if _is_ticked(form, "full_refresh"):
        if action not in ("run", "replay"):
            raise ActionError(f"`full_refresh` is not for the action '{action}'.")
        return Replay(is_full_refresh=True, table=str(form.get("table") or "").strip() or None)
    match action:
        case "rollback":
            return Rollback(_number(form, "to_release"))
        case "resume":
            return Resume()
        case "replay":
            return Replay(_number(form, "days"))
        case "accept":
            return Accept(_number(form, "delivery"), user or "someone in Airflow", _text(form, "doubt"))
        case "withdraw":
            return Withdraw(_number(form, "delivery"))
        case "backfill":
            return Backfill(_text(form, "from"), _text(form, "to"))
    if models := (_text(form, "models") or "").replace(",", " ").split():
        return Build(models=tuple(models))
    return Build(is_forced=is_by_hand and form.get("force") is not False)


def name_of_run(form: Form) -> str:
    """Returns the start of the run's id, so that the list of runs shows what each was for.

    >>> name_of_run({"action": "rollback", "to_release": 3, "dry_run": True}), name_of_run({})
    ('dry_run_rollback_to_3', 'rerun')
    """
    match intent := intent_of(form, is_by_hand=True):
        case Build() if intent.models:
            name = "rerun_models"
        case Build():
            name = "rerun" if intent.is_forced else "catch_up"
        case Rollback(to_release=None):
            raise ActionError("a rollback needs 'To release'. The DAG's Headwater tab lists its releases.")
        case Rollback():
            name = f"rollback_to_{intent.to_release}"
        case Backfill():
            name = "backfill_range"  # Airflow keeps the ids that start with `backfill__` for its own backfills
        case _:
            name = intent.action
    return f"dry_run_{name}" if is_dry_run(form) else name


def intent_in_backfill(form: Form, interval: Interval | None) -> Intent:
    """Returns the intent of one run of Airflow's own backfill. Only a source has an interval."""
    elsewhere = "Trigger a single run for that."
    if (action := _action(form)) not in ("run", "backfill") or _is_ticked(form, "full_refresh"):
        raise ActionError(
            f"each run of this backfill would make the {action.replace('run', 'full refresh')}. {elsewhere}"
        )
    if given := sorted(_given(form)):
        raise ActionError(f"`{given[0]}` is not for Airflow's own backfill, which has its own range. {elsewhere}")
    if interval is None:
        return intent_of(form, is_by_hand=False)
    return Backfill(interval[0].isoformat(), interval[1].isoformat(), restores_withdrawn=False)


def _action(form: Form) -> str:
    action = str(form.get("action") or "run")
    if action not in _FIELDS:
        raise ActionError(f"unknown action '{action}'.{suggest(action, _FIELDS)}")
    return action


def _given(form: Form) -> set[str]:
    return {name for names in _FIELDS.values() for name in names if form.get(name) not in (None, "")}


def _is_ticked(form: Form, name: str) -> bool:
    return form.get(name) not in (None, False)


def _text(form: Form, name: str) -> str | None:
    return str(form[name]).strip() if name in _given(form) else None


def _number(form: Form, name: str) -> int | None:
    if name not in _given(form):
        return None
    if type(form[name]) is not int or form[name] < 1:
        raise ActionError(f"`{name}` is a whole number from 1, and not {form[name]!r}.")
    return int(form[name])
