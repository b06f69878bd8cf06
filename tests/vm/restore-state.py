"""restore-state.py SAMPLE PLAN...: leaves the machine as the release that saved SAMPLE did.

SAMPLE has that release's files of /run/lprobe, by name. What depends on the build or the boot is
replaced: the places come from the output of `add -n --json`, and the rest is worked out as that
release did it.
"""
import json
import os
import struct
import sys
from pathlib import Path

PT_LOAD, PF_X = 1, 1


def identity(path):
    status, value = os.stat(path), 16
    for word in (status.st_dev, status.st_ino, 0, 0):
        value = (value ^ word) * 0x9E3779B97F4A7C15 % 2**64
        value ^= value >> 29
    return value >> 1 | 1


def build_id(data):
    at = data.index(struct.pack("<III4s", 4, 20, 3, b"GNU")) + 16
    return data[at : at + 20].hex()


def fingerprint(data):
    start, size, count = struct.unpack_from("<32xQ14xHH", data)
    segments = (struct.unpack_from("<IIQ16xQ", data, start + i * size) for i in range(count))
    return build_id(data) + "".join(
        f" {offset:x}+{length:x}"
        for kind, flags, offset, length in segments
        if kind == PT_LOAD and flags & PF_X
    )


def restore(name, note, plan, locations):
    data = Path(note.get("binary") or note["module_file"]).read_bytes()
    extra = note["extra"] or {}
    note.update(location=locations[note["location"]], offset=plan["offset"], build_id=build_id(data))
    if note["uprobe"]:
        note.update(file_offset=plan["file_offset"], load_id=identity(note["binary"]))
        extra["_fingerprint"] = fingerprint(data)
    else:
        loaded = os.stat(f"/sys/module/{note['module']}/initstate")
        note.update(address=int(plan["address"], 16), load_id=loaded.st_ino)
    if "_ends" in extra:
        extra["_ends"] = [locations[end] for end in extra["_ends"]]
    Path("/run/lprobe", name).write_text(json.dumps([note]))
    events = f"/sys/kernel/tracing/{'u' if note['uprobe'] else 'k'}probe_events"
    kind = f"r{note['return_slots']}" if note["return"] else "p"
    descriptor = os.open(events, os.O_WRONLY | os.O_APPEND)
    os.write(descriptor, f"{kind}:lprobe/{note['event']} {note['location']}\n".encode())
    os.close(descriptor)


def main():
    sample, *outputs = (json.loads(Path(path).read_text()) for path in sys.argv[1:])
    plans = {p["event"].replace("/", ":"): p for output in outputs for p in output["probes"]}
    locations = {note["location"]: plans[name]["definition"].split()[1] for name, (note,) in sample.items()}
    os.umask(0o077)
    os.makedirs("/run/lprobe", exist_ok=True)
    for name, (note,) in sample.items():
        restore(name, note, plans[name], locations)


main()
