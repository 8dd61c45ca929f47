"""Amounts as messages say them."""

from blueprint.plan import names
from blueprint.prose import count
from blueprint.quantity import format_amount


def said(resource: str, amount: int) -> str:
    if resource == "cpu":
        return f"{format_amount(resource, amount)} CPU"
    if resource == "memory":
        return f"{format_amount(resource, amount)} of memory"
    is_slice = resource.startswith(names.MIG_PREFIX)
    return count(amount, f"{resource.removeprefix(names.MIG_PREFIX)} slice" if is_slice else "GPU")


def spec_key(resource: str) -> str:
    return resource if resource in ("cpu", "memory") else "gpus"
