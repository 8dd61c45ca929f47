"""The one path from files to objects, which every command takes."""

from dataclasses import dataclass
from pathlib import Path

from blueprint.findings import Finding, Severity
from blueprint.objects.build import build_objects
from blueprint.objects.manifest import Object, service_of, team_of
from blueprint.plan import names
from blueprint.plan.cluster import Plan, plan_cluster
from blueprint.spec.loader import Source, load_source
from blueprint.spec.reader import KeyPath, Node


@dataclass(frozen=True)
class Compiled:
    """Not yet judged: until the rules pass, the objects may be incomplete."""

    tree: Node
    plan: Plan
    objects: list[Object]
    crds: list[Object]
    templates: dict[int, Node]
    """Where each object from `extras` was written, by the object's `id`."""

    def origin(self, where: KeyPath | Object) -> Node:
        if isinstance(where, tuple):
            return self.tree.at(where)
        if id(where) in self.templates:
            return self.templates[id(where)]
        for label, block in ((names.NODE_POOL_LABEL, "pools"), (names.ADDON_LABEL, "addons")):
            if name := where["metadata"]["labels"].get(label):
                return self.tree.at((block, name))
        service = service_of(where)
        path = ("teams", team_of(where), *(("services", service) if service else ()))
        return self.tree.at(path if team_of(where) else ("cluster",))

    def chart_folder(self, addon: str) -> Path:
        written = self.tree.at(("addons", addon, "chart"))
        return Path(written.file).parent / str(written.value)

    def finding(self, rule: str, severity: Severity, where: KeyPath | Object, message: str, fix: str) -> Finding:
        origin = self.origin(where)
        return Finding(rule, severity, message, fix, origin.file, origin.line)


def compile_spec(path: Path) -> Compiled:
    return _compile(load_source(path))


def recompile(compiled: Compiled, **cluster: object) -> Compiled:
    """The same spec, with other values in its `cluster` block."""
    spec = compiled.plan.spec
    return _compile(Source(spec.model_copy(update={"cluster": spec.cluster.model_copy(update=cluster)}), compiled.tree))


def _compile(source: Source) -> Compiled:
    plan = plan_cluster(source.spec)
    extras, crds = [], []
    if source.spec.extras or source.spec.crds:
        # Jinja2 is slow to import.
        from blueprint.extras import read_crds, render_extras

        extras, crds = render_extras(source, plan), read_crds(source)
    objects = build_objects(plan, (item for item, _ in extras))
    return Compiled(source.tree, plan, objects, crds, {id(item): node for item, node in extras})
