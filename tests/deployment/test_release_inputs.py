"""The inputs of a Helm release. The sandbox's provider is older than 4.30 and drops nulls, so it cannot judge them."""

from types import SimpleNamespace

import pulumi
import pulumi_kubernetes
import yaml

from blueprint.checks.verdict import load_valid
from blueprint.deployment import helm
from support.specs import overlay


def test_a_null_reaches_the_provider_in_a_file_and_no_deprecated_input_does(tmp_path):
    values = "{resources: {limits: {cpu: null, memory: 1Gi}}, args: []}"
    compiled, inputs = load_valid(overlay(tmp_path, f"addons: {{keda: {{values: {values}}}, jobset: install}}")), {}

    class Engine(pulumi.runtime.Mocks):
        def new_resource(self, args):
            inputs[args.name.rpartition("/")[2]] = args.inputs
            return args.name, {}

        def call(self, args):
            return {}

    pulumi.runtime.set_mocks(Engine())

    @pulumi.runtime.test
    def program():
        provider = pulumi_kubernetes.Provider("cluster", kubeconfig="")
        resources = SimpleNamespace(provider=provider, live=None, destination=SimpleNamespace(prefix=""))
        return [helm.declare(compiled, addon, {}, resources, [], False).urn for addon in compiled.plan.installed_addons]

    program()
    (file,) = inputs["keda"]["valueYamlFiles"]
    assert yaml.safe_load(file.text) == {"resources": {"limits": {"cpu": None}}}
    assert (inputs["keda"]["values"]["resources"]["limits"]["memory"], inputs["keda"]["values"]["args"]) == ("1Gi", [])
    assert inputs["jobset"].keys() & {"valueYamlFiles", "allowNullValues"} == set()
