"""Models other people's manifests, and the pods that they create."""

from blueprint.workloads.kinds import kinds_with
from blueprint.workloads.pods import PodSpec, is_variable
from blueprint.workloads.target import Prediction, Target
from blueprint.workloads.workload import PodSet, Trait, Workload
