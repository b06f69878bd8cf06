"""What the kernel, binutils and llvm-dwarfdump say about a kernel. Nothing here asks lprobe."""

import bisect
import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

CLONE = re.compile(r"(\.(isra|constprop|part|llvm)\.\d+)+$")
BRANCH = re.compile(r"\b(j[a-z]+|call|ret\w*|ud2|b|bl?r?|brk|[ct]bn?z)(\s|\.|$)")
NO_FUNCTIONS = ("__pfx_", "__cfi_", "$")


@dataclass(frozen=True, order=True)
class Function:
    """One compiled function of the running kernel."""

    address: int
    name: str
    module: str

    @property
    def base(self) -> str:
        return CLONE.sub("", self.name)


@dataclass(frozen=True)
class InlinedCopy:
    function: str
    entry: int
    spans: tuple[range, ...]  # each with its end, where gcc may mark an entry that has no code of its own

    def covers(self, address: int) -> bool:
        return any(address in span for span in self.spans)


def output(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, capture_output=True, text=True, check=False).stdout


def name_and_module(text: str) -> tuple[str, str]:
    words = text.split()
    return words[0], words[1].strip("[]") if len(words) > 1 else ""


class Running:
    """The lists that a guest left in a folder."""

    def __init__(self, folder: Path) -> None:
        self.functions: list[Function] = []
        self.addresses: dict[str, int] = {}
        for line in (folder / "kallsyms").read_text().splitlines():
            address, kind, rest = line.split(None, 2)
            name, module = name_and_module(rest)
            if not module:
                self.addresses.setdefault(name, int(address, 16))
            if kind in "tTwW" and not name.startswith(NO_FUNCTIONS) and not module.startswith(("bpf", "__builtin")):
                self.functions.append(Function(int(address, 16), name, module))
        self.functions.sort()
        self.starts = [function.address for function in self.functions]
        self.by_base: dict[str, list[Function]] = defaultdict(list)
        self.by_name: dict[tuple[str, str], list[Function]] = defaultdict(list)
        for function in self.functions:
            self.by_base[function.base].append(function)
            self.by_name[function.name, function.module].append(function)
        blacklist = [line.split("\t") for line in (folder / "blacklist").read_text().splitlines()]
        self.forbidden_starts = {int(fields[0].split("-")[0], 16) for fields in blacklist}
        self.forbidden_names = {name_and_module(fields[1]) for fields in blacklist}
        self.has_ftrace = (folder / "traceable").exists()
        lines = (folder / "traceable").read_text().splitlines() if self.has_ftrace else []
        self.traceable = {name_and_module(line) for line in lines}

    def aliases(self, address: int) -> list[Function]:
        """The names of the function that holds an address."""
        end = bisect.bisect_right(self.starts, address)
        return self.functions[bisect.bisect_left(self.starts, self.starts[end - 1]) : end]

    def start_of(self, name: str) -> int:
        return self.addresses[name]

    def allows(self, address: int) -> bool:
        """Whether the kernel's own lists allow a kprobe event in that function."""
        names = self.aliases(address)
        parents = {(each.name.split(".")[0], each.module) for each in names if "." in each.name}
        if names[0].address in self.forbidden_starts or parents & self.forbidden_names:
            return False
        if not names[0].module and not self.start_of("_stext") <= address < self.start_of("_etext"):
            return False
        return not self.has_ftrace or bool(self.traceable & (parents | {(each.name, each.module) for each in names}))


class DebugFile:
    """The true file of vmlinux or of a module, and where its sections are in memory."""

    def __init__(self, path: Path, module: str, running: Running) -> None:
        self.path, self.module, self.running = path, module, running
        self.is_arm64 = "AArch64" in output("readelf", "-h", path)
        self.objdump = "aarch64-linux-gnu-objdump" if self.is_arm64 else "objdump"
        self.symbols: list[tuple[str, int, int, str]] = []  # section, value, size, name
        counts: dict[str, int] = defaultdict(int)
        for line in output(self.objdump, "-t", path).splitlines():
            found = re.match(r"(\w{16}) .{6}F (\S+)\t(\w{16}) (?:\.hidden )?(\S+)", line)
            if found and not found[4].startswith(NO_FUNCTIONS):
                self.symbols.append((found[2], int(found[1], 16), int(found[3], 16), found[4]))
                counts[found[4]] += 1
        self.symbols.sort()
        self.slides: dict[str, int] = {}
        for section, value, _, name in self.symbols:
            listed = running.by_name.get((name, module), [])
            if counts[name] == 1 and len(listed) == 1:
                self.slides.setdefault(section, listed[0].address - value)
        self.at = {value + self.slides[section]: (section, value, size)
                   for section, value, size, _ in self.symbols if section in self.slides}

    def address(self, section: str, value: int) -> int | None:
        """Where a place is in memory, unless it is outside every function."""
        for name in [section] if self.module else list(self.slides):
            before = bisect.bisect_right(self.symbols, (name, value, 1 << 64, ""))
            holder = self.symbols[before - 1]
            if name in self.slides and holder[0] == name and holder[1] <= value < holder[1] + holder[2]:
                return value + self.slides[name]
        return None

    def link_place(self, address: int) -> tuple[str, int]:
        """The section and value of an address in memory."""
        section = self.at[self.running.aliases(address)[0].address][0]
        return section, address - self.slides[section]

    def addr2line(self, section: str, values: list[str]) -> str:
        # Binutils' own mistakes DWARF 5's first file for the unit's, and LLVM's knows no sections.
        command = ["eu-addr2line", "-j", section] if self.module else ["llvm-addr2line-19"]
        return output(*command, "-a", "-i", "-e", self.path, *values)

    def source_files(self, addresses: list[int]) -> dict[int, str]:
        """The file of each function, as addr2line has it."""
        files: dict[int, str] = {}
        for section in {self.at[address][0] for address in addresses}:
            here = [address for address in addresses if self.at[address][0] == section]
            # On arm64 the debug data starts after ftrace's two nops.
            values = [hex(address - self.slides[section] + 8 * self.is_arm64) for address in here]
            answers = self.addr2line(section, values)
            for address, answer in zip(here, re.split(r"^0x\w+\n", answers, flags=re.M)[1:]):
                files[address] = answer.strip().splitlines()[-1].split(":")[0]
        return files

    def straight_run(self, address: int) -> list[int]:
        """The instructions that run from there up to the first branch, as objdump has them."""
        section, value = self.link_place(address)
        code = output(self.objdump, "-d", "--no-show-raw-insn", "-j", section, f"--start-address={value}",
                      f"--stop-address={value + 64}", self.path)
        run: list[int] = []
        for at, text in re.findall(r"^ *(\w+):\t(.*)", code, re.M):
            run.append(int(at, 16) + self.slides[section])
            if BRANCH.search(text):
                break
        return run

    def refers_to(self, function: Function, other: Function) -> bool:
        """Whether objdump shows one function branching to another."""
        section, value, size = self.at[function.address]
        their_section, their_value, _ = self.at[other.address]
        code = output(self.objdump, "-dr", "-j", section, f"--start-address={value}",
                      f"--stop-address={value + size}", self.path)
        relocated = f"{their_section}{their_value - 4 * (not self.is_arm64):+#x}\n"
        return f"\t{relocated}" in code or bool(re.search(rf"\s{their_value:x} <{re.escape(other.name)}>", code))

    def inlined_copies(self, names: list[str]) -> list[InlinedCopy]:
        """Each one, but for a function's own .part inlined back into it."""
        dump = output("llvm-dwarfdump-19", "-v", *[f"--name={name}" for name in names], self.path)
        declared: set[tuple[str, str]] = set()
        copies: list[tuple[str, InlinedCopy]] = []
        for die in re.split(r"\n(?=0x\w+: +DW_TAG)", dump):
            values = dict(re.findall(r"DW_AT_(\w+) \[\w+\]\s+\((.*)", die))
            name = re.findall(r'"(.*)"', values.get("abstract_origin", values.get("name", "")))
            kind = "call" if "DW_TAG_inlined_subroutine" in die else "decl"
            position = "".join(re.findall(r'/?([^/]*)"', values.get(f"{kind}_file", "")))
            position += str(int(values.get(f"{kind}_line", "0").rstrip(")"), 0))
            ranges = re.search(r"\n\s+\[(0x\w+), 0x\w+\)( \S+)?", die)
            start = values.get("entry_pc", values.get("low_pc", "".join(ranges.groups("")) if ranges else ""))
            found = re.search(r'(0x\w{16})(?: "(.*?)")?', start)
            if name and "DW_TAG_subprogram" in die:
                declared.add((name[0], position))
            elif name and found and kind == "call" and (address := self.address(found[2] or "", int(found[1], 16))):
                spans = [range(at, at + int(high, 16) - int(low, 16) + 1)
                         for low, high, section in re.findall(r'\n\s+\[(0x\w+), (0x\w+)\)(?: "(.*?)")?', die)
                         if (at := self.address(section, int(low, 16)))]
                length = int(values.get("high_pc", "0").rstrip(")"), 0)
                copies.append((position, InlinedCopy(name[0], address, (*spans, range(address, address + length + 1)))))
        return [copy for position, copy in copies if (copy.function, position) not in declared
                or (not self.lies_in_own_function(copy, [other for _, other in copies]) and self.is_of_macro(copy))]

    def is_of_macro(self, copy: InlinedCopy) -> bool:
        """A macro may define a function and call it. The body and the call then have one position."""
        section, _ = self.link_place(copy.entry)
        positions = self.addr2line(section, [hex(copy.spans[0][-1] - 1 - self.slides[section])]).split("\n")
        return any(inner == outer for inner, outer in zip(positions, positions[1:]) if ":" in inner)

    def lies_in_own_function(self, copy: InlinedCopy, others: list[InlinedCopy]) -> bool:
        return (any(each.name.split(".")[0] == copy.function for each in self.running.aliases(copy.entry))
                or any(other is not copy and other.function == copy.function and other.covers(copy.entry)
                       for other in others))
