"""The commands, settings, routes and Python calls that this build offers, with the facts that a caller may rely on.

A later version may add any fact, but for a new need in what existed already.
"""

import inspect
import json
import re
import typing
from collections.abc import Iterator
from types import ModuleType

import tailrace
import tailrace.jammi
from tests.support.syntax import commands
from tools.dev.folders import ROOT

type Interface = dict[str, list[str]]
type Entries = Iterator[tuple[str, list[str]]]

RECORD = ROOT / "tests" / "fixtures" / "interface.txt"
EVENT_OPTIONS = ROOT / "src" / "events" / "options.cc"
NEEDS = "needs "
PROTOCOLS = ("__arrow_c_stream__", "__enter__", "__exit__", "__iter__", "__next__")


def offered() -> Interface:
    return dict(sorted([*_commands(), *_settings(), *_routes(), *_python()]))


def recorded() -> Interface:
    lines = (line.split(" | ") for line in RECORD.read_text().splitlines())
    return {subject: facts for subject, *facts in lines}


def breaches(before: Interface, after: Interface) -> list[str]:
    found = [f"{subject} is gone" for subject in before if subject not in after]
    for subject in sorted(before.keys() & after.keys()):
        old, new = before[subject], after[subject]
        found += [f"{subject} has lost: {fact}" for fact in old if fact not in new and not fact.startswith(NEEDS)]
        found += [f"{subject} now {fact}" for fact in new if fact not in old and fact.startswith(NEEDS)]
    return found


def record() -> list[str]:
    """Returns the breaches of the record that it replaces."""
    now = offered()
    found = breaches(recorded(), now) if RECORD.exists() else []
    RECORD.write_text("".join(" | ".join([subject, *facts]) + "\n" for subject, facts in now.items()))
    return found


def _commands() -> Entries:
    for name, command in commands().items():
        facts = [f"{flag.name}{' VALUE' * flag.takes_value}" for flag in command.flags.values()]
        facts += [NEEDS + flag.name for flag in command.flags.values() if flag.is_required]
        for number, positional in enumerate(command.positionals, 1):
            facts.append(f"argument {number}")
            facts += [f"arguments after {number}"] * positional.takes_many
            facts += [f"{NEEDS}argument {number}"] * positional.is_required
        yield f"command tailrace {name}".strip(), sorted(facts)


def _settings() -> Entries:
    """The keys of a source, a sink and a sink's table, with the words that each takes."""
    control = ROOT / "src" / "control"
    headers = "".join(file.read_text() for file in control.glob("*.h"))
    constants = dict(re.findall(r'(\w+_setting) = (".*?")', headers))
    tables = re.sub(
        r"\w+_setting\b", lambda name: constants.get(name[0], name[0]), (control / "settings.cc").read_text()
    )
    tables += (control / "shape_settings.cc").read_text().replace("auto shape_keys", "auto for_tables")
    for_events = dict(re.findall(r'own\.choice<\w+>\("(\w+)",\s*\{(.*?)\}', EVENT_OPTIONS.read_text(), re.DOTALL))
    for kind, rows in re.findall(r"^constexpr auto for_(\w+)s = (.*?)^\}\);", tables, re.MULTILINE | re.DOTALL):
        for key, rest in re.findall(r'^    \{"([\w.]+)",(.*?)(?=^    \{"|\Z)', rows, re.MULTILINE | re.DOTALL):
            choices = re.search(r"(?:to_choice|one_of)<[\w:]+>\([^{]*\{(.*?)\}", rest, re.DOTALL)
            words = choices[1] if choices else for_events.get(key, "")
            yield f"setting of a {kind} {key}", re.findall(r'"(.*?)"', words)


def _routes() -> Entries:
    """Kafka Connect's and the registry's are not in the OpenAPI file, and are taken from the server's tables."""
    server = ROOT / "src" / "server"
    document = json.loads((server / "openapi.json").read_text())

    def resolved(part: dict) -> dict:
        kind, name = part["$ref"].split("/")[-2:] if "$ref" in part else (None, None)
        return document["components"][kind][name] if kind else part

    routes: Interface = {}
    sources = "".join(file.read_text() for file in sorted(server.glob("*.cc")))
    for method, path in re.findall(r'\{"([A-Z]+)",\s*"(/[^"]*)",\s*Role::', sources):
        routes[f"{method} {path}"] = []
    for method, parts in re.findall(r'\bis\("([A-Z]+)",\s*\{(.*?)\}\)', sources):
        routes[f"{method} /{'/'.join(re.findall(r'"(.*?)"', parts))}"] = []
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            parameters = [each for each in map(resolved, operation.get("parameters", [])) if each["in"] != "path"]
            body = resolved(operation.get("requestBody", {})).get("content", {}).get("application/json", {})
            schema = resolved(body.get("schema", {}))
            routes[f"{method.upper()} {re.sub('{.*?}', '*', path)}"] = [
                *(f"parameter {each['name']}" for each in parameters),
                *(f"{NEEDS}parameter {each['name']}" for each in parameters if each.get("required")),
                *(f"field {name}" for name in schema.get("properties", {})),
                *(f"{NEEDS}field {name}" for name in schema.get("required", [])),
            ]
    return ((f"route {route}", facts) for route, facts in routes.items())


def _python() -> Entries:
    names = {f"tailrace.{name}": getattr(tailrace, name) for name in tailrace.__all__}
    for module in (tailrace.errors, tailrace.jammi):
        names |= {
            f"{module.__name__}.{name}": each for name, each in vars(module).items() if _is_of(module, name, each)
        }
    for name, each in names.items():
        if not inspect.isclass(each):
            yield f"python {name}", _signature(each)
            continue
        fields = each.__annotations__ if typing.is_typeddict(each) else getattr(each, "__dataclass_fields__", {})
        bases = each.__mro__[1:] if issubclass(each, Exception) else ()
        yield f"python {name}", [*(f"field {field}" for field in fields), *(f"is {base.__name__}" for base in bases)]
        ours = (base for base in reversed(each.__mro__) if base.__module__.startswith("tailrace"))
        for attribute, member in {key: value for base in ours for key, value in vars(base).items()}.items():
            if attribute in PROTOCOLS or not attribute.startswith("_"):
                yield f"python {name}.{attribute}", _signature(member, skipped=1)


def _is_of(module: ModuleType, name: str, member: object) -> bool:
    return not name.startswith("_") and getattr(member, "__module__", None) == module.__name__


def _signature(function: object, skipped: int = 0) -> list[str]:
    if not inspect.isfunction(function):
        return []
    facts = ["call"]
    for number, each in enumerate(list(inspect.signature(function).parameters.values())[skipped:], 1):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            facts.append("**" if each.kind == each.VAR_KEYWORD else f"* from {number}")
            continue
        facts.append(each.name if each.kind == each.KEYWORD_ONLY else f"{each.name} at {number}")
        facts.append(NEEDS + each.name if each.default is each.empty else f"{each.name} = {each.default!r}")
    return facts
