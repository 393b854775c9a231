"""The `accuracy` command on all 10,000 CIFAR-10 test images, against the network's published figures."""

import json
import resource
import subprocess
import sys

from harness import at_most, data_folder, reference_folder
from networks import NETWORKS

NAME = "cifar10_resnet_2b_adv"

folder, mean, std = NETWORKS[NAME]
command = [sys.executable, "-m", "elbowroom", "accuracy", reference_folder() / f"models/{NAME}.onnx"]
command += [
    data_folder() / folder,
    "--budget",
    "2/255",
    "--norm",
    "inf",
    "--json",
    "--mean",
    *mean,
    "--std",
    *std,
]
printed = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout
result, used = json.loads(printed), resource.getrusage(resource.RUSAGE_CHILDREN)
passes = sum(result["queries"]) / len(result["queries"])
print(f"clean accuracy: {result['accuracy']:.2%} (published: 69.25%)")
print(
    f"{passes:.1f} passes a row, {used.ru_utime + used.ru_stime:.0f} s, {len(printed) / 1e6:.2f} MB of JSON"
)
at_most("robust accuracy at 2/255", result["upper"][0], 0.5482)
at_most("peak gigabytes", used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9, 1.5)
