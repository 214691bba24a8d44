"""Joins the PTX of files that were compiled separately into one module."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*(?s:.*?)\*/')
_HEADER = re.compile(r"(?m)^\s*\.(?:version|target|address_size|file)\s.*")
_BOUNDARY = re.compile(r'"[^"\n]*"|\.pragma[^;]*;|[;{}]')
_HAS_BODY = re.compile(r"\s*(?:\.\w+\s+)?\.(entry|func|section)\b")
_NAME = re.compile(r"(?<![\w$.%])[A-Za-z_$][\w$]*")
_DECLARED = re.compile(r"(?:\s|\.\w++|\d++|\([^)]*\))*+([A-Za-z_$][\w$]*)")
_FILE_NUMBER = re.compile(r"(\.file\s+|\.loc\s+|inlined_at\s+)(\d+)")
_LINKED = re.compile(r"\s*\.(visible|weak|common|extern)\b")


class Item(NamedTuple):
    """A function, a variable or a section."""

    kind: str
    name: str
    linkage: str
    text: str

    @property
    def defines(self) -> bool:
        return self.linkage != "extern" and (self.kind == "variable" or self.text.endswith("}"))


def link(texts: Sequence[str]) -> str:
    """Each name keeps its first definition. One that is private to a file is renamed if another file has it too."""
    if len(texts) == 1:
        return texts[0]
    texts = [_COMMENT.sub(lambda found: found[1] or "", text) for text in texts]
    names = [{item.name for item in _items(text) if item.kind != "section"} for text in texts]
    texts = [
        _set_apart(text, number, set().union(*names[:number], *names[number + 1 :]))
        for number, text in enumerate(texts)
    ]
    items = [item for text in texts for item in _items(text)]
    chosen = dict[str, Item]()
    for item in sorted(items, key=lambda item: (not item.defines, item.linkage == "weak")):
        chosen.setdefault(item.name, item)
    kept = [item for item in items if item.kind != "section" and chosen[item.name] is item]
    whole = "\n".join(texts)
    version = max(re.findall(r"\.version\s+(\d+)\.(\d+)", whole), key=lambda pair: tuple(map(int, pair)))
    target = max(re.findall(r"\.target\s+sm_(\d+)(\w?)", whole), key=lambda pair: (int(pair[0]), pair[1]))
    options = ", debug" if re.search(r"\.target\s.*,\s*debug\b", whole) else ""
    return "\n".join(
        [
            f".version {'.'.join(version)}\n.target sm_{''.join(target)}{options}\n.address_size 64",
            *(item.text.partition("{")[0].rstrip(";") + ";" for item in kept if item.kind == "func"),
            *(item.text for item in kept if item.kind == "variable"),
            *(item.text for item in kept if item.kind != "variable" and item.defines),
            *re.findall(r"(?m)^\s*\.file\s.*", whole),
            *(item.text for item in items if item.kind == "section" and ".debug_str" in item.text[:40]),
        ]
    )


def _set_apart(text: str, number: int, others: set[str]) -> str:
    """With private names, and numbers of source files, that no other text has."""
    clashing = {item.name for item in _items(text) if not item.linkage and item.kind != "entry"} & others

    def renamed(found: re.Match[str]) -> str:
        return f"{found[0]}${number}" if found[0] in clashing or found[0].startswith("$L__info_string") else found[0]

    parts = re.split(r'("[^"\n]*")', _FILE_NUMBER.sub(lambda found: f"{found[1]}{1000 * number + int(found[2])}", text))
    return "".join(part if part.startswith('"') else _NAME.sub(renamed, part) for part in parts)


def _items(text: str) -> Iterator[Item]:
    text, start, depth = _HEADER.sub("", text), 0, 0
    for token in _BOUNDARY.finditer(text):
        depth += (token[0] == "{") - (token[0] == "}")
        if depth or token[0] not in (";", "}"):
            continue
        kind = found[1] if (found := _HAS_BODY.match(text, start)) else "variable"
        if token[0] == ";" or kind != "variable":
            item, start = text[start : token.end()].strip(), token.end()
            name, linkage = _DECLARED.match(item), _LINKED.match(item)
            yield Item(kind, name[1] if name else item, linkage[1] if linkage else "", item)
