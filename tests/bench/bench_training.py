"""The five workloads beside the peers on one core, and ours on two."""

from contextlib import ExitStack

import speed
from report import print_table, ratio
from workloads import WORKLOADS

PEERS = ("scikit-learn", "PyTorch", "JAX")
BF16_PEERS = ("PyTorch bf16", "JAX bf16")
KERNEL = speed.best_kernel()
UNIT = "thousands of samples a second"


def measure(workload):
    with ExitStack() as stack:
        def start_peers(names):
            return {name: stack.enter_context(speed.peer(name, workload)) for name in names}

        daemon = stack.enter_context(speed.pinned_daemon(1))
        timers = {**start_peers(PEERS), "ours": speed.ours(daemon, workload),
                  "peak": speed.peak(KERNEL)}
        if "bf16" in speed.peaks(KERNEL) and workload.batch > 1:
            timers |= {"bf16": speed.ours(daemon, workload, precision="bf16"),
                       "bf16 peak": speed.peak(KERNEL, "bf16"), **start_peers(BF16_PEERS)}
        if len(speed.CPUS) > 1:
            daemon = stack.enter_context(speed.pinned_daemon(2))
            timers |= {"two cores": speed.ours(daemon, workload),
                       "two jobs": speed.ours(daemon, workload, jobs=2),
                       "JAX on two": stack.enter_context(speed.peer("JAX", workload, cores=2))}
        return speed.in_turns(timers)


def main():
    fp32, bf16, cores = [], [], []
    for name, workload in WORKLOADS.items():
        speeds = measure(workload)
        ours, best = speeds["ours"], max(speeds[peer] for peer in PEERS)
        fp32.append([name, *(speeds[each] / 1e3 for each in (*PEERS, "ours")), ratio(ours, best),
                     speeds["peak"] / 1e9, speed.share_of_peak(ours, workload, speeds["peak"])])
        if "bf16" in speeds:
            rounded, peak = speeds["bf16"], speeds["bf16 peak"]
            best_rounded = max(speeds[peer] for peer in BF16_PEERS)
            bf16.append([name, best_rounded / 1e3, rounded / 1e3, ratio(rounded, best_rounded),
                         ratio(rounded, best), peak / 1e9,
                         speed.share_of_peak(rounded, workload, peak)])
        if "two cores" in speeds:
            cores.append([name, speeds["JAX on two"] / 1e3, speeds["two cores"] / 1e3,
                          ratio(speeds["two cores"], ours), ratio(speeds["two jobs"], ours)])

    peak_columns = ["peak, GFLOP/s", "of the peak"]
    print_table(f"One core, fp32, {UNIT}",
                ["workload", *PEERS, "descentd", "to the best peer", *peak_columns], fp32)
    if bf16:
        print_table(f"One core, bf16, {UNIT}",
                    ["workload", "best bf16 peer", "descentd", "to that peer",
                     "to the best fp32 peer", *peak_columns], bf16)
    if cores:
        print_table(f"Two cores, fp32, {UNIT}",
                    ["workload", "JAX", "descentd", "to one core", "two jobs, to one core"], cores)


if __name__ == "__main__":
    main()
