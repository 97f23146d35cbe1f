#!/usr/bin/env python3
"""Times reading, and each HMM command from launch to exit. It needs NumPy and GNU time.

bench/commands.py FOLDER [tiny] [reading] [large]

FOLDER gets 2 GB of inputs and results.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from workloads import CYRILLIC, LATENS, best_of, run, write_text

# {model} and {corpus} are filled in. The results of the last ones are too large for the whole corpus.
COMMANDS = [
    "pack {corpus} -o out.lpack",
    "hmm train {corpus} --states 16 --restarts 1 --iterations 1 -o out.json",
    "hmm train {corpus} --states 16 --restarts 1 --iterations 1 -o out.safetensors",
    "hmm score {model} {corpus} -o out.txt",
    "hmm score {model} {corpus} --json -o out.txt",
    "hmm evaluate {model} {corpus} -o out.txt",
    "hmm decode {model} {corpus} -o out.txt",
    "hmm decode {model} {corpus} -o out.bed",
    "hmm sample {model} -n {lines} --length 25 -o out.txt",
    "hmm posterior {model} {tenth} -o out.npy",
    "hmm posterior {model} {tenth} -o out.txt",
    "hmm filter {model} {tenth} -o out.txt",
    "hmm decode {model} {hundredth} --best 4 -o out.txt",
    "hmm filter {model} {thousandth} --predict -o out.txt",
    "hmm tables {model} {thousandth} -o out.txt",
    "show {model} -o out.txt",
]


def megabytes(name: str) -> float:
    return Path(name).stat().st_size / 1e6


def tiny() -> None:
    Path("tiny.txt").write_text("a b a c\nb a\n")
    run("hmm train tiny.txt --states 2 -o tiny.json")
    inputs = dict.fromkeys(("corpus", "tenth", "hundredth", "thousandth"), "tiny.txt")
    for command in COMMANDS:
        words = command.format(model="tiny.json", lines=2, **inputs)
        times = []
        for _ in range(10):
            start = time.perf_counter()
            subprocess.run([LATENS, *words.split(), "--quiet"], check=True)
            times.append(time.perf_counter() - start)
        print(f"{1000 * np.median(times):6.1f} ms  {words}")


def write_other_formats() -> None:
    if Path("table.csv").exists():
        return
    random = np.random.default_rng(0)
    bases = np.frombuffer(b"ACGT", np.uint8)[random.integers(0, 4, (1_250_000, 81))]
    Path("one-line.txt").write_bytes(bases.tobytes())
    bases[:, -1] = ord("\n")
    Path("genome.fa").write_bytes(b">x\n" + bases.tobytes())
    with Path("words.txt").open() as text, Path("tagged.conllu").open("w") as tagged:
        for line in text.readlines(12_000_000):
            for number, word in enumerate(line.split(), 1):
                tagged.write(f"{number}\t{word}\t{word}\tT{len(word)}\t_\tNumber=Sing\t0\troot\t0:root\t_\n")
            tagged.write("\n")
    rows = np.column_stack([np.arange(1_000_000) // 100, random.normal(size=(1_000_000, 10))])
    header = ",".join(["sequence", *"abcdefghij"])
    np.savetxt("table.csv", rows, ["%d"] + ["%.6f"] * 10, ",", header=header, comments="")


def reading() -> None:
    write_text("words.txt", 100)
    write_text("cyrillic.txt", 100, letters=CYRILLIC)
    write_text("varied.txt", 100, words=500_000)
    write_text("rare.txt", 100, words=3_000_000, skew=0.7)
    write_other_formats()
    modes = ("fields", "words", "letters", "chars")
    texts = [f"{name} --tokens {mode}" for name in ("words.txt", "cyrillic.txt") for mode in modes]
    others = [f"{name} --tokens {mode}" for name in ("varied.txt", "rare.txt") for mode in modes[:2]]
    for job in [*texts, *others, "one-line.txt --tokens chars", "genome.fa", "tagged.conllu", "table.csv"]:
        seconds = best_of(2, f"pack {job} -o /dev/null").seconds
        print(f"{megabytes(job.split()[0]) / seconds:6.0f} MB/s  {job}")


def large() -> None:
    write_text("words.txt", 100)
    text = Path("words.txt").read_text()
    inputs = {"corpus": "words.txt"}
    for name, share in (("tenth", 10), ("hundredth", 100), ("thousandth", 1000)):
        inputs[name] = f"{name}.txt"
        Path(inputs[name]).write_text(text[: text.rfind("\n", 0, len(text) // share)])
    run("hmm train words.txt --states 16 --restarts 1 --iterations 2 -o words.json")
    for command in COMMANDS:
        words = command.format(model="words.json", lines=text.count("\n"), **inputs)
        result = best_of(2, words)
        written = megabytes(words.split()[-1])
        print(
            f"{result.seconds:6.3f} s {result.peak_megabytes:5.0f} MB held {written:5.0f} MB written  {words}"
        )


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    parts = {"tiny": tiny, "reading": reading, "large": large}
    for part in sys.argv[2:] or parts:
        parts[part]()
