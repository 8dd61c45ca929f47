"""The Helm values that the cluster's add-ons need for the promises to hold."""

from collections.abc import Callable

from blueprint import yaml_text
from blueprint.objects import kueue, volcano
from blueprint.objects.manifest import Object
from blueprint.plan import names
from blueprint.plan.cluster import Plan


def _kueue(plan: Plan) -> Object:
    return {"managerConfig": {"controllerManagerConfigYaml": yaml_text.dump(kueue.configuration(plan))}}


def _volcano(plan: Plan) -> Object:
    return {
        "custom": {
            "enabled_admissions": ",".join(volcano.ADMISSIONS),
            "scheduler_config_override": yaml_text.dump(volcano.scheduler_configuration(plan)),
            "controller_config_override": yaml_text.dump(volcano.controller_configuration(plan)),
        }
    }


def _kserve(_: Plan) -> Object:
    return {
        "kserve": {
            "controller": {"deploymentMode": "Standard", "gateway": {"disableIngressCreation": True}},
            # The default of 1Gi is too little to download a large model.
            "storage": {"resources": {"limits": {"memory": "8Gi"}}},
        }
    }


def _adapter(plan: Plan) -> Object:
    return {
        "prometheus": {
            "url": names.prometheus_host(plan.cluster.monitoring.namespace),
            "port": names.PROMETHEUS_PORT,
        },
        # The chart registers the metrics API only if `default` is on. Its default rules give way to `existing`.
        "rules": {"default": True, "existing": names.ADAPTER_CONFIG},
    }


VALUES: dict[str, Callable[[Plan], Object]] = {
    "kueue": _kueue,
    "volcano": _volcano,
    "kserve": _kserve,
    "prometheus-adapter": _adapter,
}
