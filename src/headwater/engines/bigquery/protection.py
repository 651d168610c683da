"""What a table's owner has set on it in BigQuery to keep readers out. A change of its columns must not lose that."""

from typing import Any

from google.cloud import bigquery

from headwater.errors import UsageError, first_few


def row_policies(client: Any, table: Any) -> list[str]:
    reply = client._call_api(bigquery.DEFAULT_RETRY, method="GET", path=f"{table.path}/rowAccessPolicies")
    return [each["rowAccessPolicyReference"]["policyId"] for each in reply.get("rowAccessPolicies", ())]


def require_no_row_policies(client: Any, table: Any, name: str) -> None:
    """A policy's filter may name a column that goes, so it cannot be carried over."""
    if policies := row_policies(client, table):
        raise UsageError(
            f"the columns of {name} cannot change, since that would remove the row access policies of "
            f"{table.reference}: {first_few(policies, 5)}. Undo the edit. Or take readers' access away, drop the "
            "policies, run the DAG, and create them again."
        )


def tagged_columns(table: Any) -> list[str]:
    return [each.name for each in table.schema if each.policy_tags and each.policy_tags.names]


def describe(client: Any, table: Any) -> str | None:
    """Returns None if every reader of the table sees all its columns and rows."""
    if tagged := tagged_columns(table):
        return f"policy tags on {first_few(tagged, 5)}"
    return "a row access policy" if row_policies(client, table) else None


def hand_over(client: Any, old: Any, new: Any) -> None:
    """Gives a new table the grants of the old one, and the policy tags of each column that both have."""
    tags = {
        each.name.lower(): each.to_api_repr()["policyTags"] for each in old.schema if each.name in tagged_columns(old)
    }
    if tags:
        fields = (each.to_api_repr() for each in new.schema)
        new.schema = [
            each | {"policyTags": tags[each["name"].lower()]} if each["name"].lower() in tags else each
            for each in fields
        ]
        client.update_table(new, ["schema"])
    if bindings := client.get_iam_policy(old).bindings:
        (policy := client.get_iam_policy(new)).bindings = bindings
        client.set_iam_policy(new, policy)
