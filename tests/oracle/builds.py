"""The ways in which a generated program is built."""

import itertools
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from generate import Generator, Program

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parent.parent
KERNEL = os.environ.get("ORACLE_KERNEL", "k612")
GCC_PREFIX, CLANG_TARGET = ("aarch64-linux-gnu-", " --target=aarch64-linux-gnu") if KERNEL == "karm" else ("", "")
COMPILERS = {("gcc", "c"): f"{GCC_PREFIX}gcc-12", ("gcc", "cxx"): f"{GCC_PREFIX}g++-12",
             ("clang", "c"): f"clang-19{CLANG_TARGET}", ("clang", "cxx"): f"clang++-19{CLANG_TARGET}"}
LEVELS = ("O0", "O2", "O3", "Os")
SECTIONS = "-ffunction-sections -fdata-sections"
# For each way, the flags of gcc and of clang. dwz 0.15 cannot read clang's DWARF 5.
PROGRAM_WAYS = {
    "plain": ("", ""),
    "lto": ("-flto", "-flto -fuse-ld=lld-19"),
    "gc": (f"{SECTIONS} -Wl,--gc-sections", f"{SECTIONS} -Wl,--gc-sections -fuse-ld=gold"),
    "icf": (f"{SECTIONS} -Wl,--icf=all -fuse-ld=gold", f"{SECTIONS} -Wl,--icf=all -fuse-ld=lld-19"),
    "split": ("-gsplit-dwarf", "-gsplit-dwarf"),
    "dwz": ("", "-gdwarf-4"),
}
# No linker folds a relocatable file, and dwz reads none.
MODULE_WAYS = {
    "plain": ("-gdwarf-5", "-gdwarf-5"),
    "dwarf4": ("-gdwarf-4", "-gdwarf-4"),
    "lto": ("-flto -flinker-output=nolto-rel", "-flto -fuse-ld=lld-19"),
    "split": ("-gsplit-dwarf", "-gsplit-dwarf"),
}


def run(folder: Path, *command: str | Path) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"in {folder}, {' '.join(map(str, command))} failed:\n{done.stderr[-3000:]}")


@dataclass(frozen=True)
class Build:
    form: str  # c, cxx or module
    compiler: str
    level: str
    way: str
    seed: int

    def __str__(self) -> str:
        return f"{self.form}-{self.compiler}-{self.level}-{self.way}-{self.seed}"

    def generate(self) -> Program:
        program = Generator(str(self), cxx=self.form == "cxx", floats=self.form != "module").generate()
        # Only gcc marks where a statement would be that left no instruction.
        if self.compiler == "clang" and self.level != "O0":
            program.specs = [spec for spec in program.specs if not spec.pure]
        return program

    def target(self, folder: Path) -> list[str]:
        return ["-m", str(folder / "built/oracle.ko")] if self.form == "module" else ["-x", str(folder / "program")]

    def flags(self) -> list[str]:
        ways = MODULE_WAYS if self.form == "module" else PROGRAM_WAYS
        return ["-g", "-w", f"-{self.level}", *ways[self.way][self.compiler == "clang"].split()]

    def compile_program(self, folder: Path, sources: list[str]) -> None:
        fixed = [folder / f"{name}.o" for name in ("runtime", "program")]
        compiler = COMPILERS[self.compiler, self.form]
        run(folder, COMPILERS["gcc", "c"], "-O1", "-c", HERE / "runtime.c", HERE / "program.c")
        run(folder, *compiler.split(), *self.flags(), "-o", "program", *sources, *fixed)
        if self.way == "dwz":
            shutil.copy(folder / "program", folder / "sibling")
            run(folder, "dwz", "-m", folder / "common.debug", "program", "sibling")

    def compile_module(self, folder: Path, sources: list[str]) -> None:
        shutil.copytree(PROJECT / "tests/kmod/oracle", folder, dirs_exist_ok=True)
        with open(folder / "Kbuild", "a") as kbuild:
            print(f"# compiler: {self.compiler}", f"generated := {' '.join(sources)}",
                  f"generated-flags := {' '.join(self.flags())}", sep="\n", file=kbuild)
        run(folder, PROJECT / "tests/vm/kmod", KERNEL, folder)

    def make(self, folder: Path, program: Program) -> None:
        """Builds in @folder, unless the same source is built there already."""
        sources = sorted(name for name in program.files if not name.endswith(".h"))
        inputs = [*HERE.glob("*.[ch]"), Path(__file__), *(PROJECT / "tests/kmod/oracle").iterdir()]
        product = Path(self.target(folder)[1])
        if (product.exists() and all(os.path.getmtime(each) < os.path.getmtime(product) for each in inputs)
                and all((folder / name).read_text() == text for name, text in program.files.items())):
            return
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        shutil.copy(HERE / "oracle.h", folder)
        for name, text in program.files.items():
            (folder / name).write_text(text)
        (self.compile_module if self.form == "module" else self.compile_program)(folder, sources)


def matrix(seed: int) -> list[Build]:
    """Every way, each with a program of its own. A kernel with kCFI loads only modules built as it was."""
    if KERNEL == "kclang":
        return [Build("module", "clang", level, "plain", seed) for level in LEVELS]
    return [Build(form, compiler, level, way, seed)
            for form, ways in (("c", PROGRAM_WAYS), ("cxx", PROGRAM_WAYS), ("module", MODULE_WAYS))
            for way, compiler, level in itertools.product(ways, ("gcc", "clang"), LEVELS)
            # ftrace on arm64 needs aligned functions, which gcc does not give at -Os.
            if (KERNEL, form, compiler, level) != ("karm", "module", "gcc", "Os")]
