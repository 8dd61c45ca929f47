"""Every command takes this one path from files to objects."""

from pathlib import Path

from blueprint.objects.build import build_objects
from blueprint.plan import Compiled, Plan
from blueprint.plan.cluster import plan_cluster
from blueprint.provisioners import node_maker
from blueprint.schedulers import SCHEDULERS
from blueprint.spec.loader import Source, load_source
from blueprint.spec.root import Spec


def compile_spec(path: Path) -> Compiled:
    return _compile(load_source(path))


def recompile(compiled: Compiled, **cluster: object) -> Compiled:
    """Compiles the same spec with other values in its `cluster` block."""
    spec = compiled.plan.spec
    return _compile(Source(spec.model_copy(update={"cluster": spec.cluster.model_copy(update=cluster)}), compiled.tree))


def plan_spec(spec: Spec) -> Plan:
    makers = {name: node_maker(pool) for name, pool in spec.pools.items()}
    return plan_cluster(spec, SCHEDULERS[spec.cluster.scheduler].objects.TRAITS, makers)


def _compile(source: Source) -> Compiled:
    plan = plan_spec(source.spec)
    extras, crds = [], []
    if source.spec.extras or source.spec.crds:
        # Jinja2 is slow to import.
        from blueprint.compiler.extras import read_crds, render_extras

        extras, crds = render_extras(source, plan), read_crds(source)
    objects = build_objects(plan, (item for item, _ in extras))
    return Compiled(source.tree, plan, objects, crds, {id(item): node for item, node in extras})
