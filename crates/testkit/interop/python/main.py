"""Checks a server with nats-py. `cargo xtask interop python` runs it."""

import asyncio
import importlib
import pkgutil
import sys

import scenarios
from crossing import cross
from harness import SCENARIOS


def main() -> None:
    for module in pkgutil.iter_modules(scenarios.__path__, "scenarios."):
        importlib.import_module(module.name)

    match sys.argv[1:]:
        case ["list"]:
            for name, scenario in sorted(SCENARIOS.items()):
                print(f"{name}\t{scenario.config}")
        case ["run", name, url] if name in SCENARIOS:
            asyncio.run(SCENARIOS[name].run(url))
        case ["cross", url]:
            asyncio.run(cross(url))
        case _:
            sys.exit("usage: main.py list | main.py run NAME URL | main.py cross URL")


if __name__ == "__main__":
    main()
