"""Records what later versions are held to."""

import argparse

from tests.compatibility import deployment, interface


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev record", description=__doc__)
    choices = parser.add_subparsers(dest="what", required=True)
    choices.add_parser("interface", help="the commands, flags, settings, routes and Python calls")
    data = choices.add_parser("data", help="a data directory with its source and its targets")
    data.add_argument("version", help="names the file, as in 0.1.0")
    arguments = parser.parse_args()
    if arguments.what == "data":
        print(deployment.record(arguments.version))
        return
    for line in interface.record():
        print(f"warning: this breaks what was recorded: {line}")
    print(interface.RECORD)


main()
