"""A YAML file as people save it, read into plain data that remembers its line numbers.

Tags are never acted on, and scalars stay text until a setting says what type it needs: `5e5` can then
be a whole number, and `run_id: 007` keeps its zeros.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from trainers.errors import SettingsError

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 2**20, 40, 100_000
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_ODD_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f\u3000]")
_INVISIBLE = re.compile("[\u200b\u2060\ufeff]|[\x00\x1a]+\\Z")
_QUOTED_OR_TAB = re.compile(r"""("[^"\n]*"|'[^'\n]*')|\t""")
_WINDOWS_PATH = re.compile(r'((?:path|_dir|initialize_from): +)"((?:[^"\\\n]*\\(?![\\"]))+[^"\\\n]*)"')
_TYPOGRAPHIC_QUOTES = re.compile(
    "(?<=[ \\[,])[\u201c\u2018]([^\n'\u201d\u2019]*)[\u201d\u2019](?= *(?:$|[#,:\\]]))", re.M
)

Warn = Callable[[int | None, str], None]


class Block(dict[str, Any]):
    """A mapping, with the line on which each key stands."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.lines: dict[str, int] = {}


class Unquoted(str):
    """A scalar that was written without quotes, and so may be a number or a truth value."""


def read_yaml(path: Path, warn: Warn) -> Any:
    saved = re.sub(r"\r+\n|\r", "\n", _decode(_read_bytes(path)))
    text, advice = (
        _tidy(saved),
        "check the indentation, and the colon and space after each key, here and on the line above",
    )
    if (tab := re.search(r"^ *\t[ \t]*[^\s#]", saved, re.MULTILINE)) and re.search(r"^ +[^\s#]", saved, re.MULTILINE):
        warn(_line_at(saved, tab.start()), "the indentation mixes tabs and spaces; a tab is read as four spaces.")
        advice = f"line {_line_at(saved, tab.start())} is indented with a tab and others with spaces; use spaces only"
    if marker := re.search(r"^(<{7}|>{7})( |$)", text, re.MULTILINE):
        raise SettingsError(
            f"{path}, line {_line_at(text, marker.start())}: there are git conflict markers here.\n"
            "Fix: resolve the merge conflict, keeping one side."
        )
    try:
        documents = [node for node in yaml.compose_all(text, yaml.SafeLoader) if node.value]
        if len(documents) > 1:
            raise yaml.MarkedYAMLError(problem="a second document starts", problem_mark=documents[1].start_mark)
        return _Converter(warn).convert(documents[0], 0) if documents else None
    except yaml.MarkedYAMLError as error:
        # A key without its colon is only noticed on the next line.
        mark = error.context_mark if error.context == "while scanning a simple key" else error.problem_mark
        line = mark.line if mark else 0
        shown = [*text.split("\n"), ""][line].strip()[:100]
        raise SettingsError(
            f"{path}, line {line + 1}: this is not valid YAML: {error.problem}.\n    {shown}\nFix: {advice}."
        ) from error
    except yaml.reader.ReaderError as error:
        raise SettingsError(
            f"{path}, line {_line_at(text, error.position)}: there is a control character here.\n"
            "Fix: give a YAML file, saved as plain text."
        ) from error
    except (RecursionError, ValueError, OverflowError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise SettingsError(f"{path} cannot be read: {cause}.\nFix: check that it is a settings file.") from error


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SettingsError(
            f"The settings file '{path}' cannot be read: {error.strerror} (working folder: {Path.cwd()}).\n"
            "Fix: give the path of a YAML file."
        ) from error
    if len(data) > MAX_BYTES:
        raise SettingsError(f"'{path}' is larger than 1 MiB.\nFix: check that it is a settings file.")
    return data


def _decode(data: bytes) -> str:
    for bom, encoding in _BOMS.items():
        if data.startswith(bom):
            return data.decode(encoding, "replace")
    if len(data) > 1 and (data[0] == 0) != (data[1] == 0):
        return data.decode("utf-16-be" if data[0] == 0 else "utf-16-le", "replace")
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def _tidy(text: str) -> str:
    """Undo what editors, web pages and word processors do to a file. Line numbers stay as they are."""
    text = _ODD_SPACE.sub(" ", _INVISIBLE.sub("", text))
    text = re.sub(r"^```\w* *$", "", text, flags=re.MULTILINE)
    text = re.sub(r"^[ \t]+", lambda indent: indent[0].expandtabs(4), text, flags=re.MULTILINE)
    text = _QUOTED_OR_TAB.sub(lambda match: match[1] or " ", text)
    text = _TYPOGRAPHIC_QUOTES.sub(r"'\1'", text)
    # In "C:\temp\new", \t and \n are not meant as escapes.
    return _WINDOWS_PATH.sub(lambda match: match[1] + '"' + match[2].replace("\\", "\\\\") + '"', text)


class _Converter:
    def __init__(self, warn: Warn) -> None:
        self._warn, self._count = warn, 0

    def convert(self, node: yaml.Node, depth: int) -> Any:
        self._count += 1
        if depth > MAX_DEPTH or self._count > MAX_VALUES:
            raise ValueError(f"it nests beyond {MAX_DEPTH} levels or expands beyond {MAX_VALUES} values")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth)
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, depth + 1) for item in node.value]
        if node.tag == "tag:yaml.org,2002:null":
            return None
        return node.value if getattr(node, "style", None) else Unquoted(node.value)

    def _mapping(self, node: yaml.MappingNode, depth: int) -> Block:
        block, merged = Block(), []
        for key_node, value_node in node.value:
            key, line = key_node.value, key_node.start_mark.line + 1
            if not isinstance(key, str):
                raise yaml.MarkedYAMLError(problem="a key must be text", problem_mark=key_node.start_mark)
            value = self.convert(value_node, depth + 1)
            if key_node.tag == "tag:yaml.org,2002:merge":
                merged += value if isinstance(value, list) else [value]
                continue
            if key in block:
                self._warn(line, f"{key!r} was already given on line {block.lines[key]}; the last one counts.")
            block[key], block.lines[key] = value, line
        for source in merged:
            if not isinstance(source, Block):
                raise yaml.MarkedYAMLError(problem="<< needs a block of keys", problem_mark=node.start_mark)
            for key in source:
                if key not in block:
                    block[key], block.lines[key] = source[key], source.lines[key]
        return block
