"""insn_facts.py CODE DECODED: compares what list_insns says of raw arm64 code with objdump's text."""

import re
import subprocess
import sys

MASK = 2**64 - 1
ATOMIC = re.compile(r"(ld(add|clr|eor|set|[su]max|[su]min)|swp)a?l?[bh]?$")
TRANSFER = re.compile(r"(ld|st)(u?r|tr|n?p|a?xr|l?xr|a?xp|l?xp|l?ar|l?lr|apr|apur|lur)(s?[bh]|sw)?$")
NO_RESULT = re.compile(r"(b|bl|br|cbn?z|tbn?z|ret|ccm[np]|msr|sys|prf.*|rmif|setf.*|wf.*)$|bc?\.")
FLOWS = {"bl|blr(a[ab]z?)?": "call", "b|br(a[ab]z?)?": "jump", r"bc?\..*|[ct]bn?z": "branch",
         "e?ret(a[ab])?|drps": "return", "brk|hlt|udf|dcps.|tcancel": "trap"}


def number_of(name: str) -> int | None:
    found = re.fullmatch(r"[wx](\d+)|(w?sp)", name)
    return None if not found else 31 if found[2] else int(found[1])


def bits(*names: str) -> int:
    return sum({1 << number for name in names if (number := number_of(name)) is not None})


def transfer_facts(name: str, text: str) -> dict[str, int]:
    found = re.fullmatch(r"(.*), \[(\w+)(?:, #(-?\w+)|, [wx].*)?\](!?)(?:, #(-?\d+))?", text)
    if not found:  # a literal
        return {"writes": bits(text.split(",")[0]), "target": int(text.split()[-1], 16)}
    registers, offset = found[1].split(", "), int(found[3] or "0", 0)
    step = offset if found[4] else int(found[5] or "0")
    if name.startswith("cas"):
        results = registers[:len(registers) // 2]
    elif ATOMIC.match(name):
        results = registers[1:]
    else:
        results = registers if name.startswith("ld") else registers[:1] if "x" in name else []
    return {"writes": bits(*results, found[2] if found[4] or found[5] else ""), "base": number_of(found[2]) or 0,
            "offset": offset, "step": step, "written": not name.startswith("ld") or bool(ATOMIC.match(name))}


def facts(name: str, text: str) -> dict[str, object]:
    """Those that the text of an instruction without aliases shows."""
    flow = next((flow for pattern, flow in FLOWS.items() if re.fullmatch(pattern, name)), "next")
    operands = text.split(", ")
    if flow != "next":
        target = operands[-1] if operands[-1].startswith("0x") and flow != "trap" else "0"
        return {"flow": flow, "target": int(target, 16), "writes": (flow == "call") << 30}
    if re.search(r"\b[zp]n?\d|\bza|\bzt0|[{]|\]!, |lr, x", text) or name in ("svc", "hvc", "smc", "hint"):
        return {"flow": flow}
    if TRANSFER.match(name) or ATOMIC.match(name) or name.startswith("cas"):
        return {"flow": flow, **transfer_facts(name, text)}
    known: dict[str, object] = {"flow": flow}
    if "[" not in text and not re.match(r"(cnt|inc|dec|[su]q(inc|dec))[bhwd]$|add.*l$|rds?vl|t(start|test)|irg", name):
        known["writes"] = 0 if NO_RESULT.match(name) else bits(operands[0])
    if name == "adrp":
        known["constant"] = int(operands[1], 16)
    if name in ("movz", "movn") or (name == "orr" and re.search("zr, #", text)):
        value = int(operands[2 if name == "orr" else 1][1:], 16) << int(text.partition("lsl #")[2] or "0")
        known["constant"] = (~value if name == "movn" else value) & (2**32 - 1 if text[0] == "w" else MASK)
    return known


def main() -> int:
    listing = subprocess.run(["aarch64-linux-gnu-objdump", "-Dz", "-b", "binary", "-m", "aarch64", "-M", "no-aliases",
                              sys.argv[1]], capture_output=True, text=True, check=True).stdout
    decoded = open(sys.argv[2]).read().splitlines()
    checked = wrong = 0
    for address, word, name, text in re.findall(r"^ *(\w+):\t(\w{8}) \t(\S+)\t?(.*?)\s*(?://.*)?$", listing, re.M):
        if name == ".inst":
            continue
        flow, *numbers = decoded[int(address, 16) // 4].split()
        said = {"flow": flow, **dict(zip(("target", "writes", "base", "offset", "step", "written", "constant"),
                                         map(int, numbers)))}
        differences = {key: (said[key], value) for key, value in facts(name, text).items() if said[key] != value}
        checked += 1
        wrong += bool(differences)
        if differences and wrong <= 20:
            print(word, name, text, differences)
    print(f"{checked} checked, {wrong} wrong")
    return 0


if __name__ == "__main__":
    sys.exit(main())
