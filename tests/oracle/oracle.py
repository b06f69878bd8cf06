#!/usr/bin/python3
"""Probes generated programs and modules in a guest, and compares each result with their own records.

A check is the number of one SPEC's hits, or all the values of one of its ARGs. It is right if it
equals the record. It is refused if lprobe refuses it, or lists a place as skipped or unreadable and
what it does give is part of the record. Anything else is wrong. Prints TAP: a test for each build.
ORACLE_KERNEL=karm or kclang chooses another guest. The SPECs are first planned on this machine.
"""

import argparse
import json
import os
import re
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from builds import HERE, KERNEL, PROJECT, Build, matrix
from generate import Spec

BUILD = Path(os.environ.get("BUILD", PROJECT / "build")).resolve()
FOLDER = BUILD / "oracle" / KERNEL
# Percent. clang schedules arm64's code a second time, and does not keep its debug data in step.
REFUSED_LIMIT = 8 if KERNEL == "karm" else 5
SMALL_SET = ("c-gcc-O2-plain|c-gcc-O3-lto|c-clang-O3-icf|c-gcc-Os-dwz|cxx-clang-O0-split|cxx-clang-O2-gc|"
             "module-gcc-O2-plain")


@dataclass
class Plan:
    """What `add -n` says of one SPEC."""
    spec: Spec
    refusal: str = ""
    skipped: str = ""
    refused_values: dict[int, str] = field(default_factory=dict)
    unreadable: dict[int, str] = field(default_factory=dict)

    def text(self, indexes: list[int] | None = None) -> str:
        if indexes is None:
            indexes = [i for i in range(len(self.spec.values)) if i not in self.refused_values]
        return " ".join([f"s{self.spec.number}={self.spec.point}",
                         *(f"v{i}={self.spec.values[i].argument}" for i in indexes)])


@dataclass(frozen=True)
class Check:
    outcome: str  # right, refused or wrong
    kind: str
    what: str
    detail: str = ""


def dry_run(target: list[str], text: str) -> tuple[Any, str]:
    """Returns the plan, or else why there is none."""
    done = subprocess.run([str(BUILD / "lprobe"), "add", "-n", "--json", *target, text], capture_output=True, text=True)
    if done.returncode not in (0, 1):
        raise RuntimeError(f"lprobe add -n {' '.join(target)} '{text}' ended with {done.returncode}: {done.stderr}")
    if done.returncode:
        return None, re.sub(r"^lprobe: cannot probe .*?: ", "", done.stderr.splitlines()[0])
    return json.loads(done.stdout), ""


def plan_spec(target: list[str], spec: Spec) -> Plan:
    plan = Plan(spec)
    document, refusal = dry_run(target, plan.text())
    if refusal:
        document, plan.refusal = dry_run(target, plan.text([]))
    if plan.refusal:
        return plan
    # A split-off part whose head is probed loses no call, so it excuses nothing.
    plan.skipped = "; ".join(sorted({each["reason"] for each in document["skipped"]
                                     if "counted where it starts" not in each["reason"]}))
    for index in range(len(spec.values) if refusal or document["unreadable"] else 0):
        alone, why = dry_run(target, plan.text([index]))
        if why:
            plan.refused_values[index] = why
        elif alone["unreadable"]:
            plan.unreadable[index] = alone["unreadable"][0]["reason"]
    return plan


def prepare(build: Build) -> list[Plan]:
    folder, program = FOLDER / str(build), build.generate()
    build.make(folder, program)
    plans = [plan_spec(build.target(folder), spec) for spec in program.specs]
    (folder / "specs").write_text("".join(f"{plan.text()}\n" for plan in plans if not plan.refusal))
    return plans


def as_number(value: object) -> int | None:
    """A value of `trace --json` as the program records it: as a long, and text by its bytes."""
    if isinstance(value, str):
        value = int(value, 16) if value.startswith("0x") else int.from_bytes(value.encode(), "little")
    return (value + 2**63) % 2**64 - 2**63 if isinstance(value, int) else None


def compare(kind: str, what: str, got: Counter[int | None], truth: Counter[int | None], excuse: str) -> Check:
    if got == truth:
        return Check("right", kind, what)
    if excuse and got <= truth:
        return Check("refused", kind, what, excuse)
    if set(got | truth) == {0} and kind.endswith("count"):
        return Check("wrong", kind, what, f"{got.total()} hits, for {truth.total()}")
    return Check("wrong", kind, what, f"{got.total()} values for {truth.total()}; false: {list(got - truth)[:3]}, "
                                      f"missing: {list(truth - got)[:3]}")


def judge_spec(plan: Plan, hits: list[dict[str, object]], records: list[list[int]]) -> list[Check]:
    spec = plan.spec
    kind = f"{spec.kind} count"
    checks = [Check("refused", kind, spec.point, plan.refusal) if plan.refusal else
              compare(kind, spec.point, Counter(0 for _ in hits), Counter(0 for _ in records), plan.skipped)]
    for index, value in enumerate(spec.values):
        kind, what, name = f"{spec.kind} value", f"{spec.point} {value.argument}", f"v{index}"
        refusal = plan.refusal or plan.refused_values.get(index)
        checks.append(Check("refused", kind, what, refusal) if refusal else compare(
            kind, what, Counter(as_number(hit[name]) for hit in hits if name in hit),
            Counter(record[index] for record in records), plan.unreadable.get(index, plan.skipped)))
    # Code that never ran proves nothing, unless a probe on it was hit.
    return checks if records or hits else []


def judge(build: Build, plans: list[Plan]) -> list[Check]:
    def result(name: str) -> str:
        return (FOLDER / "results" / f"{build}.{name}").read_text()

    if result("status").strip() != "0" or "Lost 0." not in result("said"):
        return [Check("wrong", "run", "lprobe trace", result("said")[-600:])]
    hits: dict[int, list[dict[str, object]]] = {}
    records: dict[int, list[list[int]]] = {}
    for hit in map(json.loads, result("hits").splitlines()):
        hits.setdefault(int(re.split(r"/s|_", hit["event"])[1]), []).append(hit["args"])
    for number, *values in (map(int, line.split()) for line in result("records").splitlines()):
        records.setdefault(number, []).append(values)
    if not records:
        return [Check("wrong", "run", "the program", "it recorded nothing")]
    return [check for plan in plans
            for check in judge_spec(plan, hits.get(plan.spec.number, []), records.get(plan.spec.number, []))]


def summary(checks: list[Check]) -> str:
    outcomes = Counter(check.outcome for check in checks)
    return (f"{len(checks)} checks, {outcomes['wrong']} wrong, "
            f"{outcomes['refused']} refused ({100 * outcomes['refused'] / max(len(checks), 1):.1f}%)")


def report(results: dict[Build, list[Check]], large: bool) -> bool:
    everything = [check for checks in results.values() for check in checks]
    for build, checks in results.items():
        wrong = [check for check in checks if check.outcome == "wrong"]
        print(f"{'not ok' if wrong else 'ok'} - oracle on {KERNEL}: {build}: {summary(checks)}")
        for check in wrong:
            print(f"#   {check.kind}: '{check.what}': {check.detail}")
    (FOLDER / "refused").write_text("".join(
        f"{build}\t{check.kind}\t{check.what}\t{check.detail}\n"
        for build, checks in results.items() for check in checks if check.outcome == "refused"))
    for kind in sorted({check.kind for check in everything}):
        print(f"# {kind}: {summary([check for check in everything if check.kind == kind])}")
    for part in ("form", "compiler", "level", "way"):
        for name in sorted({getattr(build, part) for build in results}):
            chosen = [check for build in results if getattr(build, part) == name for check in results[build]]
            print(f"# {name}: {summary(chosen)}")
    # A few programs vary more than many do.
    limit = REFUSED_LIMIT if large else 2 * REFUSED_LIMIT
    few_refused = 100 * sum(check.outcome == "refused" for check in everything) < limit * len(everything)
    print(f"{'ok' if few_refused else 'not ok'} - oracle on {KERNEL}: under {limit}% is refused: {summary(everything)}")
    return few_refused and all(check.outcome != "wrong" for check in everything)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", help="small, large, or a regular expression for builds such as c-gcc-O2-plain")
    parser.add_argument("--seed", type=int, nargs="+", default=[int(os.environ.get("SEED", "1"))])
    options = parser.parse_args()
    pattern = {"small": SMALL_SET, "large": ""}.get(options.set, options.set)
    builds = [build for seed in options.seed for build in matrix(seed) if re.match(pattern, str(build))]
    if not builds:
        parser.error(f"no build matches {pattern}")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        plans = list(pool.map(prepare, builds))
    subprocess.run([PROJECT / "tests/vm/guest", KERNEL, "-n", "-c", "1", "-t", "7200", "-o", FOLDER / "results", "--",
                    HERE / "guest.sh", *(FOLDER / str(build) for build in builds)], check=True)
    return not report({build: judge(build, each) for build, each in zip(builds, plans)}, options.set == "large")


if __name__ == "__main__":
    raise SystemExit(main())
