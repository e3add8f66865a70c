"""Holds an install against MIOpen's interface as tests/data has it, and writes C code from those tables."""

import argparse
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
ABI: dict[str, Any] = json.loads((ROOT / "tests/data/miopen-abi.json").read_text())
NEWER: dict[str, Any] = json.loads((ROOT / "tests/data/miopen-3.5-abi.json").read_text())
ABI["opaque"] |= NEWER["opaque"]
ABI["functions"] |= NEWER["functions"]
ABI["enums"] |= {name: ABI["enums"].get(name, {}) | values for name, values in NEWER["enums"].items()}
SYSTEM_LIBRARIES = re.compile(r"(lib(OpenCL|c|m|dl|pthread|gcc_s)|ld-linux[-\w]*)\.so")
COMPANIONS = ["miopen_ext.h", "miopen_internal.h"]
ABI["symbol_version"] = f"MIOPEN_{os.environ.get('FLAVOUR', 'OpenCL')}_1"
FUNCTIONS: dict[str, Any] = ABI["functions"]


def declarations(header: Path) -> dict[str, list[str]]:
    """The names of each declared function's parameters."""
    found = re.findall(r"^MIOPEN_EXPORT\s[^(]*?(\w+)\(([^)]*)\);", header.read_text(), re.MULTILINE)
    return {name: re.findall(r"(\w+)(?:,|$)", parameters) for name, parameters in found}


def function_type(function: dict[str, Any], declarator: str = "") -> str:
    return f"{function['returns']} {declarator}({', '.join(kind for kind, _ in function['params'])})"


def struct_assertions(name: str, fields: list[Any]) -> Iterator[str]:
    members: list[list[str]] = []
    body = ""
    for field in fields:
        group = field["anonymous_union"] if isinstance(field, dict) else [field]
        members += group
        body += "union {" + "".join(f"{kind} {member};" for kind, member in group) + "};"
    yield f"struct want_{name} {{ {body} }};"
    yield f"HOLDS(sizeof({name}) == sizeof(struct want_{name}));"
    for kind, member in members:
        yield f"HOLDS(offsetof({name}, {member}) == offsetof(struct want_{name}, {member}));"
        yield f"SAME(__typeof__((({name} *)0)->{member}), {kind});"


def assertions() -> Iterator[str]:
    """C code that compiles only if the header's types and values are the table's."""
    yield "#include <miopen/miopen.h>"
    yield "#define HOLDS(condition) _Static_assert(condition, #condition)"
    yield "#define SAME(got, ...) _Static_assert(__builtin_types_compatible_p(got, __VA_ARGS__), #got)"
    for name, tag in ABI["opaque"].items():
        yield f"SAME({name}, struct {tag} *);"
    for name, callback in ABI["callbacks"].items():
        yield f"SAME({name}, {function_type(callback, '(*)')});"
    for name, values in ABI["enums"].items():
        yield f"HOLDS(sizeof({name}) == sizeof(int));"
        yield from (f"HOLDS({enumerator} == {value});" for enumerator, value in values.items())
    for name, fields in ABI["structs"].items():
        yield from struct_assertions(name, fields)
    for name, function in FUNCTIONS.items():
        yield f"SAME(__typeof__({name}), {function_type(function)});"


def header_faults(include: Path) -> Iterator[str]:
    header = include / "miopen/miopen.h"
    declared = declarations(header)
    yield from (f"{name} is declared, but is not MIOpen's" for name in declared if name not in FUNCTIONS)
    for name, function in FUNCTIONS.items():
        wanted = [parameter for _, parameter in function["params"]]
        if declared.get(name) != wanted:
            yield f"{name} has the parameters {declared.get(name)}, want {wanted}"
    command = ["cc", "-fsyntax-only", "-DCL_TARGET_OPENCL_VERSION=120", f"-I{include}", "-x", "c", "-"]
    if subprocess.run(command, input="\n".join(assertions()), text=True, check=False).returncode:
        yield "the header's types or values differ, as the compiler says above"


def library_faults(library: Path, include: Path) -> Iterator[str]:
    names = [*FUNCTIONS, *(name for header in COMPANIONS for name in declarations(include / "miopen" / header))]
    wanted = {f"{name}@@{ABI['symbol_version']}" for name in names}
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", library], text=True)
    # The C++ symbols of declared functions are held by undeclared.cpp, which links them.
    exported = {re.sub(r"^_Z\d+(miopen\w+?)P22\w+", r"\1", line.split()[-1]) for line in listing.splitlines()}
    exported -= {ABI["symbol_version"]}
    yield from (f"{symbol} is not exported" for symbol in sorted(wanted - exported))
    yield from (f"{symbol} is exported, but not declared" for symbol in sorted(exported - wanted))
    dynamic = subprocess.check_output(["objdump", "--private-headers", library], text=True)
    if re.findall(r"SONAME\s+(\S+)", dynamic) != [ABI["soname"]]:
        yield f"the SONAME is not {ABI['soname']}"
    yield from (
        f"it needs {name}" for name in re.findall(r"NEEDED\s+(\S+)", dynamic) if not SYSTEM_LIBRARIES.match(name)
    )


def check(prefix: Path) -> None:
    include = prefix / "include"
    faults = [*header_faults(include), *library_faults(next(prefix.rglob(ABI["soname"])), include)]
    print(*faults, f"{len(FUNCTIONS)} functions, {len(faults)} faults", sep="\n")
    sys.exit(bool(faults))


def stand_in(folder: Path) -> None:
    """Another libMIOpen, in which every call fails, and a list of all its symbols for a program to link."""
    refusal = ABI["enums"]["miopenStatus_t"]["miopenStatusNotImplemented"]
    names = [*FUNCTIONS, *declarations(ROOT / "include/miopen/miopen_ext.h")]
    definitions = (f"int {name}(void) {{ return {refusal}; }}\n" for name in names)
    (folder / "stand_in.c").write_text("".join(definitions))
    (folder / "stand_in.map").write_text(f"{ABI['symbol_version']} {{ global: miopen*; local: *; }};\n")
    (folder / "symbols.h").write_text("".join(f"SYMBOL({name})\n" for name in FUNCTIONS))


def exports(output: Path) -> None:
    """For test_bad_arguments.c: a way to call each function with an array of values, and what its parameters are."""
    callers, rows = [], []
    for name, function in FUNCTIONS.items():
        if function["returns"] != "miopenStatus_t":
            continue
        arguments, parameters = [], []
        for index, (declared, parameter) in enumerate(function["params"]):
            kind = declared.removeprefix("const ")
            arguments.append(f"({declared})values[{index}].{'real' if kind in ('float', 'double') else 'word'}")
            values = [value for value in ABI["enums"].get(kind, {"": -1}).values() if value < 1 << 31]
            least, most = min(values), max(values)
            is_const = int(declared != kind)
            parameters.append(f'{{"{kind}", "{parameter}", {is_const}, {least}, {most}}}')
        body = f"return {name}({', '.join(arguments)});"
        callers.append(f"static miopenStatus_t call_{name}(const Value *values) {{ {body} }}")
        rows.append(f'{{"{name}", call_{name}, {len(parameters)}, {{{", ".join(parameters)}}}}},')
    output.write_text("\n".join([*callers, "static const Export EXPORTS[] = {", *rows, "};", ""]))


def main() -> None:
    commands = {"check": check, "stand-in": stand_in, "exports": exports}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    parser.add_argument("path", type=Path, help="the install's prefix, or where to write")
    arguments = parser.parse_args()
    commands[arguments.command](arguments.path)


if __name__ == "__main__":
    main()
