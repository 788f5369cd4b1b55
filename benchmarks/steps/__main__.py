import argparse
from statistics import median

from benchmarks.steps import setups, timing
from podsteps.deploy import kubectl
from podsteps.testing import Cluster

SETUP_NAMES = ("default", "single-pod", "stock")

parser = argparse.ArgumentParser(prog="make bench-steps ARGS=")
parser.add_argument("--only", nargs="+", choices=SETUP_NAMES, default=SETUP_NAMES)
parser.add_argument("--repeats", type=int, default=3, help="runs of the chain")
parser.add_argument("--mapped-repeats", type=int, default=3, help="runs of the 32 mapped steps")
options = parser.parse_args()

cluster = Cluster()
image = cluster.build_step_image(setups.DIRECTORY / "chain")
deploy_functions = {
    "default": setups.deploy_default,
    "single-pod": setups.deploy_single_pod,
    "stock": lambda: setups.deploy_stock(image),
}


def print_row(name, seconds):
    print(f"{name:<12}" + "".join(f"{value:>18.2f}" for value in seconds), flush=True)


print(f"{'':<12}" + "".join(f"{title:>18}" for title in ("seconds per step", *timing.PHASES)))
print_row("bare pod", [median(timing.measure_bare_pod(cluster, image) for _ in range(options.repeats))])

per_step, fan_outs = {}, {}
for name in options.only:
    namespace = setups.STOCK if name == "stock" else kubectl.STEPS_NAMESPACE
    with deploy_functions[name]() as airflow:
        runs = [timing.measure_chain(airflow, namespace) for _ in range(options.repeats)]
        medians = list(map(median, zip(*runs, strict=True)))
        per_step[name] = medians[0]
        print_row(name, medians)
        if name != "single-pod" and options.mapped_repeats:
            previous_restarts = airflow.count_restarts()
            seconds, failures = zip(
                *(timing.measure_mapped(airflow) for _ in range(options.mapped_repeats)), strict=True
            )
            fan_outs[name] = median(seconds), sum(failures), airflow.count_restarts() - previous_restarts

for name, (seconds, failures, restarts) in fan_outs.items():
    print(f"32 mapped steps, {name}: {seconds:.0f} s, {failures} failed, {restarts} restarts")
if len(fan_outs) == 2:
    print(f"32 mapped steps, default over stock: {fan_outs['stock'][0] / fan_outs['default'][0]:.1f}")
if "stock" in per_step:
    speedups = (f"{name} {per_step['stock'] / per_step[name]:.1f}" for name in per_step if name != "stock")
    print(f"speed-up over stock: {', '.join(speedups)}")
