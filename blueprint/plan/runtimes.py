"""Lists what each model server needs, at KServe v0.20.0."""

from dataclasses import dataclass, field, replace

from blueprint.spec.services import RuntimeName

HTTP_PORT = 8080


@dataclass(frozen=True)
class Runtime:
    model_format: str = ""
    serving_runtime: str = ""
    protocol: str | None = None
    cpu_image: str = ""
    gpu_image: str = ""
    ready_path: str | None = None
    """The path of the readiness probe, in which `{name}` stands for the served model's name."""
    name_flag: str | None = None
    """The flag that sets the served model's name, so that a canary answers to its service's name."""
    metrics_port: int | None = HTTP_PORT
    metrics: tuple[str, ...] = ()
    """The families in `signals` that the server exposes."""
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    """The files to mount in `CONFIG_FOLDER`, by name."""
    streams: bool = False


CONFIG_FOLDER = "/etc/blueprint"

_TRITON = Runtime(
    model_format="triton",
    serving_runtime="kserve-tritonserver",
    protocol="v2",
    # KServe's default, 23.05, has no queue gauge.
    cpu_image="nvcr.io/nvidia/tritonserver:25.08-py3",
    gpu_image="nvcr.io/nvidia/tritonserver:25.08-py3",
    ready_path="/v2/health/ready",
    metrics_port=8002,
    metrics=("triton",),
    args=("--metrics-config=summary_latencies=true",),
)

RUNTIMES: dict[RuntimeName, Runtime] = {
    "vllm": Runtime(
        model_format="vLLM",
        serving_runtime="kserve-vllmserver",
        cpu_image="vllm/vllm-openai-cpu:v0.24.0",
        gpu_image="vllm/vllm-openai:v0.24.0",
        # Not /v1/models, which answers 401 once there is an API key.
        ready_path="/health",
        name_flag="--served-model-name",
        metrics=("vllm",),
        streams=True,
    ),
    "huggingface": Runtime(
        model_format="huggingface",
        serving_runtime="kserve-huggingfaceserver",
        protocol="v2",
        cpu_image="kserve/huggingfaceserver:v0.20.0",
        gpu_image="kserve/huggingfaceserver:v0.20.0-gpu",
        ready_path="/v2/models/{name}/ready",
        name_flag="--model_name",
        metrics=("vllm", "kserve"),
        streams=True,
    ),
    "triton": _TRITON,
    "onnx": replace(_TRITON, model_format="onnx"),
    "tensorrt": replace(_TRITON, model_format="tensorrt"),
    "torchserve": Runtime(
        model_format="pytorch",
        serving_runtime="kserve-torchserve",
        protocol="v1",
        cpu_image="pytorch/torchserve-kfs:0.9.0",
        gpu_image="pytorch/torchserve-kfs:0.9.0-gpu",
        # The model's name is in its own config.properties, so the server is asked instead.
        ready_path="/v2/health/ready",
        metrics_port=8082,
        metrics=("torchserve",),
        env={"TS_METRICS_MODE": "prometheus"},
    ),
    "tensorflow": Runtime(
        model_format="tensorflow",
        serving_runtime="kserve-tensorflow-serving",
        protocol="v1",
        cpu_image="tensorflow/serving:2.18.0",
        gpu_image="tensorflow/serving:2.18.0-gpu",
        ready_path="/v1/models/{name}",
        name_flag="--model_name",
        metrics=("tensorflow",),
        args=(f"--monitoring_config_file={CONFIG_FOLDER}/monitoring.pbtxt",),
        files={"monitoring.pbtxt": 'prometheus_config {\n  enable: true\n  path: "/metrics"\n}\n'},
    ),
    "sklearn": Runtime(
        model_format="sklearn",
        serving_runtime="kserve-sklearnserver",
        protocol="v1",
        cpu_image="kserve/sklearnserver:v0.20.0",
        gpu_image="kserve/sklearnserver:v0.20.0",
        ready_path="/v2/models/{name}/ready",
        name_flag="--model_name",
        metrics=("kserve",),
    ),
    "custom": Runtime(metrics_port=None),
}
