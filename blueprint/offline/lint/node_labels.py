"""Works out the labels of a pool's nodes, including those that a cloud gives them."""

import re

from blueprint.base.kube.objects import within
from blueprint.base.kube.quantity import GI
from blueprint.base.kube.well_known import CARD_LABELS, CLOUD_DOMAINS, INSTANCE_TYPE_LABELS, UNLISTED_DOMAINS
from blueprint.model.plan import PoolPlan, names
from blueprint.model.workloads.pods import LabelValues, PodSpec

_FAMILY = re.compile(r"(?<![a-z0-9])(?:[abhklpstv]|g[bh]|mi)\d{1,3}[gsx]?(?![a-z0-9])")
# AWS and Google do not put the card in an instance type's name, as Azure does.
_CARD_OF_INSTANCE = {
    "p3": "v100",
    "p3dn": "v100",
    "p4d": "a100",
    "p4de": "a100",
    "p5": "h100",
    "p5e": "h200",
    "p5en": "h200",
    "p6-b200": "b200",
    "g4dn": "t4",
    "g5": "a10g",
    "g6": "l4",
    "gr6": "l4",
    "g6e": "l40s",
    "a2": "a100",
    "a3-highgpu": "h100",
    "a3-megagpu": "h100",
    "a3-edgegpu": "h100",
    "a3-ultragpu": "h200",
    "a4-highgpu": "b200",
    "g2": "l4",
}
# This stands for a label's value when all that is known is that the pod does not name it.
_SOME_OTHER = "(another)"


def pool_labels(pool: PoolPlan, pod: PodSpec) -> LabelValues:
    """Returns a function that gives the values of a label on the pool's nodes, or None if they are not known."""
    stated = _stated(pool)
    other_clouds = [
        domain for cloud, domains in CLOUD_DOMAINS.items() if cloud != _cloud_of(pool) for domain in domains
    ]

    def values_of(key: str) -> list[str] | None:
        if key in stated:
            return stated[key]
        if pool.provisioner and within(key, *other_clouds):
            return []
        named = _values_named_by(pod, key)
        if key in CARD_LABELS:
            return _card_values(pool, named)
        if key in INSTANCE_TYPE_LABELS and named and all(_is_other_machine(pool, value) for value in named):
            return [_SOME_OTHER]
        may_exist = key in (pool.fabric_label, "metadata.name") or within(key, *UNLISTED_DOMAINS)
        return None if may_exist and key not in pool.selector else []

    return values_of


def _values_named_by(pod: PodSpec, key: str) -> list[str]:
    requirements = [requirement for choice in pod.node_choices for requirement in choice if requirement.key == key]
    return [value for requirement in requirements for value in requirement.values]


def _card_values(pool: PoolPlan, named: list[str]) -> list[str] | None:
    """Returns those of the named values that mean the pool's card, or None if that cannot be told of one."""
    if not pool.gpu_kinds:
        return []
    matches = {value: _is_card_of(pool, value) for value in named}
    if None in matches.values():
        return None
    return [value for value in named if matches[value]] or [_SOME_OTHER]


def _cloud_of(pool: PoolPlan) -> str | None:
    return pool.provisioner.cloud if pool.provisioner else None


def _stated(pool: PoolPlan) -> dict[str, list[str]]:
    """Returns the values of the labels that follow from the spec."""
    labels = {"kubernetes.io/os": ["linux"]}
    if pool.provisioner:
        labels |= pool.provisioner.node_labels(pool.spec)
    labels |= {key: [value] for key, value in (pool.spec.nodes.selector | pool.labels).items()}
    if pool.homes:
        labels[names.HOME_LABEL] = list(pool.parts)
    if pool.spec.zones:
        labels["topology.kubernetes.io/zone"] = pool.spec.zones
    instance_types = next((labels[key] for key in INSTANCE_TYPE_LABELS if key in labels), None)
    if instance_types:
        labels |= dict.fromkeys(INSTANCE_TYPE_LABELS, instance_types)
    if pool.card and pool.card.products:
        endings = ["", "-SHARED"] if pool.shares_per_card else [""]
        endings += [f"-MIG-{profile}" for profile in pool.gpu_kinds if profile]
        products = [product + ending for product in pool.card.products for ending in endings]
        labels.setdefault(names.PRODUCT_LABEL, products)
    return labels


def _family(text: str) -> str | None:
    """Returns the family of cards that a text names, such as `h100`."""
    match = _FAMILY.search(text.lower())
    return match[0] if match else None


def _is_card_of(pool: PoolPlan, value: str) -> bool | None:
    """Says whether a label's value, such as `nvidia-h100-80gb`, names the pool's card. None means it cannot be told."""
    pool_family = _family(pool.spec.gpu.model) if pool.spec.gpu else None
    named_family = _family(value)
    if not pool_family or not named_family or not pool.card:
        return None
    # GKE names the first A100 without its memory.
    memory = re.search(r"(\d+)gb", "40gb" if value == "nvidia-tesla-a100" else value.lower())
    return pool_family == named_family and (not memory or int(memory[1]) == round(pool.card.memory / GI))


def _is_other_machine(pool: PoolPlan, instance_type: str) -> bool:
    """Says whether the instance type is known to have a card that the pool does not have."""
    family = next((card for start, card in _CARD_OF_INSTANCE.items() if re.match(rf"{start}[.-]", instance_type)), None)
    if instance_type.startswith("Standard_N"):
        family = _family(instance_type.rpartition("_v")[0])
    if not family:
        return False
    return not pool.gpu_kinds or _is_card_of(pool, family) is False
