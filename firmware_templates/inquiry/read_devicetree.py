"""Prints a board's console, clock and memories. It runs apart, as it imports Zephyr's own code."""

import json
import pickle
import re
import sys
from pathlib import Path


def value(node, name):
    return node.props[name].val if name in node.props else None


def labelled(label, name):
    return next((value(node, name) for node in enabled if label in node.labels), None)


def clock_hz(cpu):
    """Its own, or that of the fixed clock that feeds it, which on an RP2350 is only implied."""
    feeds = [each.controller for each in value(cpu, "clocks") or () if each and not each.data]
    feeds += [node for node in enabled if "clk_sys" in node.labels and "pico" in node.compats[0]]
    return next(filter(None, (value(node, "clock-frequency") for node in (cpu, *feeds))), None)


def describe_console(node):
    return {
        "address": node.regs[0].addr if node.regs else None,
        "baud": value(node, "current-speed"),
        "is_usb": "zephyr,cdc-acm-uart" in node.compats,
    }


def describe_region(node):
    return {
        "name": re.sub(r"\W", "_", value(node, "zephyr,memory-region")),
        "address": node.regs[0].addr,
        "bytes": node.regs[0].size,
        "labels": node.labels,
        "compatibles": node.compats,
        "chosen": [key for key in ("itcm", "dtcm") if tree.chosen_node(f"zephyr,{key}") is node],
    }


library, pickled = sys.argv[1:]
sys.path.insert(0, library)
tree = pickle.loads(Path(pickled).read_bytes())
enabled = [node for node in tree.nodes if node.status == "okay"]
console = tree.chosen_node("zephyr,console")
cpus = [node for node in enabled if node.path.startswith("/cpus/cpu")]
regions = [node for node in enabled if "zephyr,memory-region" in node.compats]
compatibles = [each for node in tree.nodes for each in node.compats]
facts = {
    "console": describe_console(console) if console in enabled else None,
    "cpu_hz": sorted(set(filter(None, map(clock_hz, cpus)))),
    "npu": next((each for each in compatibles if re.search(r",ethos-u|[-,]npu$", each)), None),
    "systick_is_external": bool(labelled("systick", "external-clock-source")),
    "pll_multiplier": labelled("pll", "mul-n"),
    "bus_divider": labelled("rcc", "hpre"),
    "supply": next(
        (value(node, "power-supply") for node in enabled if "st,stm32h7-pwr" in node.compats), None
    ),
    "regions": [describe_region(node) for node in regions if node.regs and node.regs[0].size],
}
json.dump(facts, sys.stdout)
