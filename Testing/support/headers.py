"""What the C++ headers of a Slicer and its CTK declare. Enough of a parser for their regular style."""

import functools
import re
from dataclasses import dataclass, field

_COMMENTS = re.compile(r"/\*.*?\*/|//[^\n]*|^\s*#[^\n]*", re.DOTALL | re.MULTILINE)
_SECTION = re.compile(r"\b((?:public|protected|private)(?:\s+(?:slots|Q_SLOTS))?|signals|Q_SIGNALS)\s*:(?!:)")
_FUNCTION = re.compile(r"(Q_INVOKABLE\b[^;(){}]*?)?\b(\w+)\s*\(((?:[^()]|\([^()]*\))*)\)")


@dataclass(frozen=True)
class Function:
    """`role` is "slot", "invokable", "signal" or "plain". `types` is None for one that a VTK macro declares."""

    name: str
    role: str
    types: tuple | None = None
    required: int = 0

    def takes(self, count):
        return self.types is None or self.required <= count <= len(self.types)


@dataclass
class Class:
    bases: list
    #: For each property, its type and whether it can be written.
    properties: dict = field(default_factory=dict)
    functions: list = field(default_factory=list)
    #: For each enumerator, its enum's name and its value, where that is plain.
    enumerators: dict = field(default_factory=dict)
    qt_enums: set = field(default_factory=set)


class Headers:
    def __init__(self, slicer, ctk):
        roots = slicer / "Base", slicer / "Libs", slicer / "Modules", ctk / "Libs"
        self._paths = {path.stem: path for root in roots for path in root.rglob("*.h")}
        self.get = functools.cache(self._parse)

    def lineage(self, name):
        """The class and those of its ancestors that these sources declare."""
        found = self.get(name)
        return [] if found is None else [found, *(item for base in found.bases for item in self.lineage(base))]

    def functions(self, class_name, name):
        return [item for found in self.lineage(class_name) for item in found.functions if item.name == name]

    def enumerator(self, class_name, name):
        return next((found.enumerators[name] for found in self.lineage(class_name) if name in found.enumerators), None)

    def _parse(self, name):
        text = _COMMENTS.sub("", self._paths[name].read_text("latin-1")) if name in self._paths else ""
        if not (start := re.search(rf"class\s+(?:\w+\s+)?{name}\s*(:[^{{;]*)?{{", text)):
            return None
        body, found = text[start.end() :], Class(re.findall(r"public\s+(\w+)", start[1] or ""))
        for kind, property_name, rest in re.findall(r"Q_PROPERTY\s*\(\s*(.+?)\s*(\w+)\s+READ([^)]*)\)", body):
            found.properties[property_name] = _plain(kind), "WRITE" in rest
        found.qt_enums = set(" ".join(re.findall(r"Q_(?:ENUM|FLAG)S?\s*\(([^)]*)\)", body)).split())
        for enum_name, members in re.findall(r"enum\s*(\w*)\s*{([^}]*)}", body):
            value = -1
            for member, given in re.findall(r"(\w+)\s*(?:=\s*([^,]+))?", members):
                plain = re.fullmatch(r"0x\w+|0|[1-9]\d*", given.strip())
                value = int(plain[0], 0) if plain else None if given or value is None else value + 1
                found.enumerators[member] = enum_name, value
        parts = _SECTION.split(body)
        for section, code in zip(parts[1::2], parts[2::2], strict=True):
            if section.startswith(("public", "signals", "Q_SIGNALS")):
                found.functions += _functions(_without_bodies(code), section.lower())
        return found


def _functions(code, section):
    for invokable, name, parameters in _FUNCTION.findall(code):
        if macro := re.fullmatch(r"vtk(Get|Set|Boolean)\w*Macro", name):
            stem = parameters.partition(",")[0].strip()
            names = (f"{stem}On", f"{stem}Off") if macro[1] == "Boolean" else (macro[1] + stem,)
            yield from (Function(made, "plain") for made in names)
            continue
        role = "signal" if "signals" in section else "slot" if "slots" in section else "invokable" * bool(invokable)
        listed = [item for item in re.sub(r"<[^<>]*>|\([^()]*\)", "", parameters).split(",") if item.strip()]
        types = tuple(_plain(item.partition("=")[0]) for item in listed)
        yield Function(name, role or "plain", types, sum("=" not in item for item in listed))


def _without_bodies(code):
    while (shorter := re.sub(r"{[^{}]*}", ";", code)) != code:
        code = shorter
    return code


def _plain(declaration):
    """The type as Qt's signatures write it."""
    return re.sub(r"\bconst\b", "", declaration).replace("&", " ").split()[0].rstrip("*") + "*" * declaration.count("*")
