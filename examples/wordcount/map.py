#!/usr/bin/env python3
"""A Hadoop Streaming mapper: writes "WORD<tab>1" for each word that it reads."""

import sys


def main() -> None:
    write = sys.stdout.buffer.write
    for line in sys.stdin.buffer:
        if words := line.split():
            write(b"\t1\n".join(words) + b"\t1\n")


if __name__ == "__main__":
    main()
