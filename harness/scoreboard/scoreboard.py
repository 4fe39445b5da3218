"""Judges recordings against a table of answers, and seeded families of simulated programs.

It prints false passes, false alarms and inconclusives apart, and exits 1 unless:

- every recording is right;
- no healthy shape is a leak, and at most 5% of them are inconclusive;
- no leaking shape passes, or is blamed on another line.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from random import Random

import applications
import shapes
from answers import FALSE_ALARM, FALSE_PASS, INCONCLUSIVE, OUTCOMES, RIGHT, WRONG_DETAIL, Answer, Report, read_answers
from shapes import HEALTHY, LEAKING, Family
from simulated import SHAPE, Program

HARNESS = Path(__file__).resolve().parent.parent
MEMBACK = os.environ.get("MEMBACK", str(HARNESS.parent / "target/debug/memback"))
# By the module that has them.
FAMILIES = {
    module.__name__: [family for family in HEALTHY + LEAKING if family.__module__ == module.__name__]
    for module in (shapes, applications)
}
PARTS = ["recordings", *FAMILIES]
MOST_INCONCLUSIVE = 0.05


def explain(file: Path | str, content: bytes | None = None) -> Report:
    done = subprocess.run([MEMBACK, "explain", file, "--format", "json"], input=content, capture_output=True)
    if not done.stdout:
        raise SystemExit(done.stderr.decode())
    report: Report = json.loads(done.stdout)
    return report


def score_a_recording(answer: Answer, path: Path) -> str:
    outcome, detail = answer.outcome(explain(path))
    if outcome != RIGHT:
        print(f"{path.name}: {detail}", file=sys.stderr)
    return outcome


def family_of(part: str, seed: int) -> Family:
    return FAMILIES[part][seed % len(FAMILIES[part])]


def shape(family: Family, seed: int | str) -> bytes:
    """The recording of one member of a family."""
    random = Random(seed)
    program = Program(random)
    family(program, random, random.choice([100, 200, 400, 1000]))
    program.end(random)
    return program.recording()


def score_a_shape(part: str, seed: int) -> str:
    family = family_of(part, seed)
    answer = Answer(family.__name__, ["pass"]) if family in HEALTHY else Answer(family.__name__, ["leak"], SHAPE)
    outcome, detail = answer.outcome(explain("/dev/stdin", shape(family, seed)))
    if outcome not in (RIGHT, INCONCLUSIVE):
        print(f"seed {seed}, {family.__name__}: {detail}", file=sys.stderr)
    return outcome


def print_row(title: str, outcomes: list[str]) -> Counter[str]:
    counts = Counter(outcomes)
    print(f"| {title} | {len(outcomes)} |", " | ".join(str(counts[outcome]) for outcome in OUTCOMES), "|", flush=True)
    return counts


def score_the_recordings(pool: ProcessPoolExecutor, table: Path, folder: Path) -> bool:
    """A row is for each file whose name starts with it. One that has no file is left out."""
    pairs = [(answer, path) for answer in read_answers(table) for path in sorted(folder.rglob(f"{answer.name}.*"))]
    if not pairs:
        raise SystemExit(f"{folder} has no recording that {table} names")
    counts = print_row("Recordings", list(pool.map(score_a_recording, *zip(*pairs, strict=True))))
    return counts[RIGHT] == len(pairs)


def score_the_shapes(pool: ProcessPoolExecutor, part: str, seeds: range, by_family: bool) -> bool:
    outcomes = dict(zip(seeds, pool.map(score_a_shape, [part] * len(seeds), seeds, chunksize=20), strict=True))

    def of(wanted: list[Family]) -> list[str]:
        return [outcome for seed, outcome in outcomes.items() if family_of(part, seed) in wanted]

    for family in FAMILIES[part] if by_family else []:
        print_row(family.__name__.replace("_", " "), of([family]))
    healthy = print_row(f"Healthy {part}", of(HEALTHY))
    leaking = print_row(f"Leaking {part}", of(LEAKING))
    has_few_doubts = healthy[INCONCLUSIVE] <= MOST_INCONCLUSIVE * healthy.total()
    return has_few_doubts and not (healthy[FALSE_ALARM] or leaking[FALSE_PASS] or leaking[WRONG_DETAIL])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--answers", type=Path, default=HARNESS / "programs/answers.tsv", metavar="TABLE")
    parser.add_argument("--folder", type=Path, default=HARNESS / "recordings", help="where the recordings are")
    parser.add_argument("--shapes", type=int, default=10_000, metavar="N", help="how many programs a part simulates")
    parser.add_argument("--first-seed", type=int, default=0, metavar="N")
    parser.add_argument("--by-family", action="store_true", help="also give each family a row")
    parser.add_argument("--show", type=int, metavar="SEED", help="only print one recording of the part that is named")
    options = parser.parse_args()
    parts = options.parts or PARTS
    for unknown in set(parts) - set(PARTS):
        parser.error(f"there is no part called {unknown}")
    if options.show is not None:
        if len(parts) > 1 or parts[0] not in FAMILIES:
            parser.error(f"--show needs one part, of {', '.join(FAMILIES)}")
        sys.stdout.buffer.write(shape(family_of(parts[0], options.show), options.show))
        return
    print("| what | runs |", " | ".join(OUTCOMES), "|\n|---|" + "--:|" * (1 + len(OUTCOMES)), flush=True)
    seeds = range(options.first_seed, options.first_seed + options.shapes)
    with ProcessPoolExecutor() as pool:
        results = [
            "recordings" not in parts or score_the_recordings(pool, options.answers, options.folder),
            *(score_the_shapes(pool, part, seeds, options.by_family) for part in FAMILIES if part in parts),
        ]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
