#!/usr/bin/python3
"""census.py KERNEL TREE FOLDER: checks lprobe's plans for a whole kernel against outside truth.

TREE holds the kernel's files and FOLDER gets the evidence. It prints a table's rows, and fails if
anything is wrong or missing. With PERF set to a perf, part of the sample is given to that too.
"""

import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from truth import DebugFile, Function, InlinedCopy, Running, output

HERE = Path(__file__).resolve().parent
SAMPLE_SIZE = 500
PER_CLASS = 60
PERF_PER_CLASS = 5  # perf takes a second for each
Faults = tuple[set[Any], set[Any]]  # wrong, missing


def documents(text: str) -> list[Any]:
    return [json.loads(each + "\n}") for each in re.split(r"^\}\n", text, flags=re.M)[:-1]]


class Census:
    def __init__(self, kernel: str, tree: Path, folder: Path) -> None:
        self.kernel, self.tree, self.folder = kernel, tree, folder
        self.random = random.Random(os.environ.get("SEED", "1"))
        self.failed = False
        self.refused: set[int] = set()
        self.inlined: list[InlinedCopy] = []
        self.vmlinux = next(tree.glob("usr/lib/debug/boot/vmlinux-*"))
        self.paths = {path.stem.replace("-", "_"): path for path in tree.glob("usr/lib/debug/lib/modules/**/*.ko")}
        booted = tree / "boot/booted-vmlinux"
        self.paths[""] = booted if booted.exists() else self.vmlinux
        self.running, self.files = self.boot("list")

    def boot(self, step: str) -> tuple[Running, dict[str, DebugFile]]:
        subprocess.run([HERE.parent / "vm/guest", self.kernel, "-t", "7200", "-o", self.folder, "--",
                        f"{HERE}/guest.sh {step}"], check=True)
        running = Running(self.folder)
        modules = {function.module for function in running.functions}
        return running, {module: DebugFile(self.paths[module], module, running) for module in modules}

    def write(self, name: str, lines: list[str]) -> None:
        (self.folder / name).write_text("".join(f"{line}\n" for line in lines))

    def read(self, name: str) -> str:
        return (self.folder / name).read_text()

    def listed(self) -> list[Function]:
        """What ftrace lists and kprobes allow. A kernel without ftrace has only kallsyms."""
        return [each for each in self.running.functions
                if ((each.name, each.module) in self.running.traceable or not self.running.has_ftrace)
                and each.address in self.files[each.module].at and self.running.allows(each.address)
                and not each.name.startswith("__SCT__") and (self.running.has_ftrace or ".cold" not in each.name)]

    def choose_sample(self) -> dict[str, list[str]]:
        listed = [each for each in self.listed() if "." not in each.base]
        cold = {each.name.split(".")[0] for each in self.running.functions if ".cold" in each.name}
        classes = {
            "twins": [each for each in listed if len(self.running.by_name[each.name, each.module]) > 1],
            "twins across modules": [each for each in listed
                                     if len({twin.module for twin in self.running.by_base[each.base]}) > 1],
            "clones": [each for each in listed if each.name != each.base and ".part" not in each.name],
            "parts": [each for each in listed if ".part" in each.name],
            "with .cold": [each for each in listed if each.name in cold],
            "outside .text": [each for each in listed if self.files[each.module].at[each.address][0] != ".text"],
            "modules": [each for each in listed if each.module],
            "any": listed,
        }
        # A header's helper, with its thousands of inlined copies, would be most of the sample.
        taken = {base for base, copies in self.running.by_base.items() if len(copies) > 6}
        sample: dict[str, list[str]] = {}
        for title, members in classes.items():
            names = sorted({each.base for each in members} - taken)
            wanted = PER_CLASS if title != "any" else SAMPLE_SIZE - sum(map(len, sample.values()))
            sample[title] = self.random.sample(names, min(wanted, len(names)))
            taken.update(sample[title])
        return sample

    def source_files(self, names: list[str]) -> dict[Function, str]:
        files: dict[Function, str] = {}
        for module, file in self.files.items():
            here = [each for name in names for each in self.running.by_base[name]
                    if each.module == module and each.address in file.at and self.running.allows(each.address)]
            found = file.source_files([each.address for each in here])
            files.update({each: "/".join(Path(os.path.normpath(found[each.address])).parts[-2:]) for each in here})
        # elfutils finds no lines in a module that has no .debug_aranges.
        return {each: path.split("/", 1)[1] if path.startswith("build") else path
                for each, path in files.items() if path != "??"}

    def perf_definitions(self, names: list[str]) -> list[str]:
        lines: list[str] = []
        for name in names:
            for module in sorted({each.module for each in self.running.by_base[name]}):
                target = ["-m", self.paths[module]] if module else ["-k", self.vmlinux]
                lines += output(os.environ["PERF"], "probe", *target, "-D", name).splitlines()
        return [re.sub(r"^p:\S+", f"p:peer/p{number}", line) for number, line in enumerate(lines)]

    def allows(self, address: int) -> bool:
        """Also not on an instruction where the kernel refused a probe written by hand."""
        return self.running.allows(address) and address not in self.refused

    def is_entry(self, function: Function, inlined: set[int] | None) -> bool:
        """A .part is one only if no head leads to it."""
        if ".part" not in function.name:
            return True
        heads = [each for each in self.running.by_base[function.base]
                 if each.module == function.module and ".part" not in each.name and self.running.allows(each.address)]
        if inlined is not None:
            return not heads and not any(self.running.aliases(at)[0].module == function.module
                                         for at in inlined if self.running.allows(at))
        pieces = heads + [cold for head in heads for cold in self.running.by_name[f"{head.name}.cold", head.module]]
        return not any(self.files[function.module].refers_to(piece, function) for piece in pieces)

    def copies(self, names: list[str], inlined: dict[str, set[int]] | None) -> set[int]:
        places: set[int] = set()
        for name in names:
            entries = None if inlined is None else inlined.get(name, set())
            places |= entries or set()
            places |= {each.address for each in self.running.by_base[name]
                       if self.running.allows(each.address) and self.is_entry(each, entries)}
        return {address for address in places if self.allows(address)}

    def compare(self, placed: set[int], expected: set[int]) -> Faults:
        """With IBT, a probe on a function's first byte lands 4 bytes in. An inlined copy may have been
        duplicated, so it may have any probes within its ranges: the oracle counts their hits."""
        copies = [copy for copy in self.inlined
                  if (copy.entry in expected or copy.entry in self.refused) and any(map(copy.covers, placed))]
        placed = {at for at in placed if at in expected or not any(copy.covers(at) for copy in copies)}
        placed |= {copy.entry for copy in copies} & expected
        placed = {at for at in placed if at in expected or at - 4 in expected or not self.runs_into(at, copies)}
        entries = {address for address in expected if self.running.aliases(address)[0].address == address}
        wrong = {address for address in placed - expected if address - 4 not in entries}
        missing = {address for address in expected - placed if address not in entries or address + 4 not in placed}
        return {self.describe(address) for address in wrong}, {self.describe(address) for address in missing}

    def runs_into(self, address: int, copies: list[InlinedCopy]) -> bool:
        """Where calls join one that is under way, their probe is on the way there."""
        run = self.files[self.running.aliases(address)[0].module].straight_run(address)
        return any(copy.covers(at) for copy in copies for at in run)

    def describe(self, address: int) -> str:
        holder = self.running.aliases(address)[-1]
        return f"{holder.name}+{address - holder.address} [{holder.module}] {address:#x}"

    def in_kernel(self, name: str) -> set[int]:
        return {int(line.split()[0], 16) for line in self.read(name).splitlines()}

    def report(self, tool: str, check: str, count: int, faults: Faults) -> None:
        print(f"| {self.kernel} | {check} | {tool} | {count} | {len(faults[0])} | {len(faults[1])} |", flush=True)
        if tool == "lprobe" and (faults[0] or faults[1] or not count):
            self.failed = True
            print("wrong:", sorted(faults[0])[:20], "\nmissing:", sorted(faults[1])[:20], file=sys.stderr)

    def check_all(self, mode: str, title: str) -> None:
        plan = self.read(f"{mode}-all.plan") + self.read(f"{mode}-all.log")
        planned = set(re.findall(r"^  (?:(\w+):)?(\S+)\+0 ", plan, re.M))
        listed = {(each.module, each.name) for each in self.listed()}
        modules = len({module for module, _ in listed}) - 1
        print("".join(re.findall(r"^lprobe:.*\n", plan, re.M)), end="", file=sys.stderr)
        folded = len(self.read(f"{mode}.folded").split())
        self.report("lprobe", f"every function, {modules} modules, {folded} folded, {title}", len(listed),
                    (set(), listed - planned))

    def check_sample(self, mode: str, title: str, expected: set[int]) -> None:
        placed = self.in_kernel(f"{mode}-sample.list")
        skipped = {holder.address + each["offset"] for each in json.loads(self.read(f"{mode}-sample.json"))["skipped"]
                   for holder in self.running.by_name[each["symbol"], each["module"] or ""]}
        doubtful = {copy.entry for copy in self.inlined if copy.entry in expected
                    and any(map(copy.covers, skipped)) and not any(map(copy.covers, placed))}
        self.report("lprobe", f"sample placed, {len(doubtful)} skipped, {title}", len(expected),
                    self.compare(placed, expected - doubtful))

    def check_files(self, names: list[str], inlined: dict[str, set[int]]) -> None:
        probes = [probe for plan in documents(self.read("debug-file.json")) for probe in plan["probes"]]
        files = {each: path for each, path in self.source_files(names).items() if self.is_entry(each, inlined.get(each.base, set()))}
        specs = {f"{each.base}@{path}" for each, path in files.items()}
        specs = {spec for spec in specs if spec.split("@")[0] not in self.read("debug.folded").split()}
        answered = specs & {probe["spec"] for probe in probes}
        wrong: set[str] = set()
        # Only a shuffled kernel can have twins that nothing tells apart.
        missing = specs - answered if self.paths[""] == self.vmlinux else set()
        for spec in answered:
            faults = self.compare({int(probe["address"], 16) for probe in probes if probe["spec"] == spec and not probe["inlined"]},
                                  {each.address for each, path in files.items() if f"{each.base}@{path}" == spec})
            wrong |= faults[0]
            missing |= faults[1]
        self.report("lprobe", f"twins by @FILE, {len(specs - answered)} refused", len(answered), (wrong, missing))

    def run(self) -> None:
        sample = self.choose_sample()
        names = [name for members in sample.values() for name in members]
        twins = sample["twins"] + sample["twins across modules"]
        for_perf = [name for members in sample.values() for name in members[:PERF_PER_CLASS]] if os.environ.get("PERF") else []
        self.write("all.specs", sorted({each.name for each in self.listed()}))
        self.write("sample.specs", names)
        self.write("file.specs", sorted({f"{each.base}@{path}" for each, path in self.source_files(twins).items()}))
        self.write("perf.definitions", self.perf_definitions(for_perf))
        self.running, self.files = self.boot("place")
        inlined: dict[str, set[int]] = {}
        self.inlined = [copy for file in self.files.values() for copy in file.inlined_copies(names)]
        for copy in self.inlined:
            inlined.setdefault(copy.function, set()).add(copy.entry)
        for mode, title, known in ("bare", "no debug files", None), ("debug", "debug files", inlined):
            self.check_all(mode, title)
            self.refused = self.in_kernel(f"{mode}-sample.refused")
            self.check_sample(mode, title, self.copies(self.read(f"{mode}-sample.specs").split(), known))
        self.check_files(twins, inlined)
        if for_perf:
            expected = self.copies(for_perf, inlined)
            self.report("perf", f"{len(for_perf)} of the sample placed, debug files", len(expected),
                        self.compare(self.in_kernel("perf.list"), expected))


def main() -> int:
    if len(sys.argv) != 4:
        print(__doc__, file=sys.stderr)
        return 2
    Path(sys.argv[3]).mkdir(parents=True, exist_ok=True)
    census = Census(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]).resolve())
    census.run()
    return int(census.failed)


if __name__ == "__main__":
    sys.exit(main())
