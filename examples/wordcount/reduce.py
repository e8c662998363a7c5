#!/usr/bin/env python3
"""A Hadoop Streaming reducer: adds up the counts of each word, whose lines come together."""

import itertools
import sys


def main() -> None:
    records = (line.rsplit(b"\t", 1) for line in sys.stdin.buffer)
    for word, group in itertools.groupby(records, key=lambda record: record[0]):
        sys.stdout.buffer.write(b"%s\t%d\n" % (word, sum(int(count) for _, count in group)))


if __name__ == "__main__":
    main()
