"""Describes a kind of object: when it is applied, how it is replaced, and what a change to it may do."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple

from blueprint.base.kube.objects import FieldPath

EffectKind = Literal[
    "unknown",
    "refused",
    "deletes data",
    "drains",
    "deletes",
    "replaces",
    "evicts",
    "restarts",
    "changes admission",
    "by hand",
    "hands back",
]
ANY_VALUE = object()
"""As a default, this stands for whatever value the cluster gives the field."""
NO_DEFAULTS: Mapping[str, object] = MappingProxyType({})


class Meaning(NamedTuple):
    """A meaning says where `diff` lists a change that nothing else explains, and in which words."""

    section: EffectKind | Literal["access", "harmless"]
    words: str = ""


HARMLESS = Meaning("harmless")
MAY_GRANT_ANYTHING = Meaning("access")


class ObjectKind(NamedTuple):
    """Whatever an entry does not call harmless is shown as a risk, and so is any kind that has no entry."""

    name: str
    stage: Literal["nodes", "priorities", "queues", "namespace"] | None = None
    """The place in the order of application of a scheduler's or a provisioner's kind. Only the last is namespaced."""
    waits_for: tuple[str, ...] | None = ()
    """The kinds that must exist first. With None, it comes last, after all that a pod needs."""
    precedes: Literal["namespaces", "pods"] | None = None
    replaced_on: tuple[FieldPath, ...] = ()
    """The immutable fields that Pulumi's provider does not know to be so."""
    provider_replaces_on: tuple[FieldPath, ...] = ()
    """The immutable fields that the provider knows."""
    holds_data: bool = False
    ready_when: str | None = None
    """The condition that an update waits for, as a value of the annotation `pulumi.com/waitFor`."""
    stopped_by: tuple[FieldPath, tuple[str, ...]] | None = None
    """The field, and its values, that show that someone has stopped it, so that it would never be ready."""
    may_stay_unhealthy: bool = False
    """This is true if nothing may wait for it, since one team's slow claim or model must hold nobody up."""
    dated: tuple[str, ...] = ()
    """The keys of its `spec` that a loan changes."""
    meaning: Meaning = MAY_GRANT_ANYTHING
    grants_nothing: bool = False
    """This is true if the `meaning` holds for the user's own objects too. Those of other kinds are listed as access."""
    is_members_own: bool = False
    """This is true if one in a team's namespace does nothing by itself, and members may write it anyway."""
    may_rise: tuple[str, ...] = ()
    """The limits whose rise is harmless. Lifting one that is a key of a mapping counts as a rise."""
    told: tuple[str, ...] = ()
    """The fields of a generated object whose changes are harmless, or are told from the spec in the user's terms."""
    told_of_extras: tuple[str, ...] = ()
    """The fields that `diff` understands in the user's own objects too."""
    defaults: Mapping[str, object] | None = None
    """The values that the cluster fills in, by dotted path. It is None if they are not known."""
