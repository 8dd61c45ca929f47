"""Amounts as messages say them."""

from blueprint.plan import names
from blueprint.prose import count
from blueprint.quantity import format_amount


def said(resource: str, amount: int) -> str:
    if resource == "cpu":
        return f"{format_amount(resource, amount)} CPU"
    if resource == "memory":
        return f"{format_amount(resource, amount)} of memory"
    return count(amount, "GPU" if resource == names.GPU else f"{resource.removeprefix(names.MIG_PREFIX)} slice")


def spec_key(resource: str) -> str:
    return resource if resource in ("cpu", "memory") else "gpus"
