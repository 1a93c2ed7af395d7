"""A YAML file, read into plain data that remembers its line numbers.

Tags are never acted on, and scalars stay text until a setting says what type it needs: `5e5` can then
be a whole number, and `run_id: 007` keeps its zeros.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import yaml

from trainers.errors import SettingsError
from trainers.settings.yaml.blocks import Block, Line, Unquoted, Warn
from trainers.settings.yaml.text import MAX_BYTES, UNREADABLE, read_text, tidy

MAX_DEPTH, MAX_VALUES, MAX_LETTERS = 40, 100_000, 4 * MAX_BYTES
_TAG = "tag:yaml.org,2002:"
_SURROGATE = re.compile("[\ud800-\udfff]")


def read_yaml(path: Path, warn: Warn) -> Any:
    saved = read_text(path)
    text = tidy(saved)
    advice = "check the indentation, and the colon and space after each key, here and on the line above"
    if (tab := re.search(r"^ *\t[ \t]*[^\s#]", saved, re.MULTILINE)) and re.search(r"^ +[^\s#]", saved, re.MULTILINE):
        tabbed = _line_at(path, saved, tab.start())
        advice = f"line {tabbed.number} is indented with a tab and others with spaces; use spaces only"
        if not text.lstrip().startswith("{"):  # Indentation means nothing in JSON.
            warn(tabbed, "the indentation mixes tabs and spaces; a tab is read as four spaces.")
    if marker := re.search(r"^(<{7}|>{7})( |$)", text, re.MULTILINE):
        raise SettingsError(
            f"{_line_at(path, text, marker.start())}: there are git conflict markers here.\n"
            "Fix: resolve the merge conflict, keeping one side."
        )
    try:
        documents = [node for node in yaml.compose_all(text, _Composer) if node.value]
        if len(documents) > 1:
            raise yaml.MarkedYAMLError(problem="a second document starts", problem_mark=documents[1].start_mark)
        return _Converter(str(path), warn).convert(documents[0], 0) if documents else None
    except yaml.MarkedYAMLError as error:
        # A key without its colon is only noticed on the next line.
        mark = error.context_mark if error.context == "while scanning a simple key" else error.problem_mark
        line = mark.line if mark else 0
        shown = "".join(text.split("\n")[line : line + 1]).strip()[:100]
        _require_readable(Line(str(path), line + 1), shown.partition("#")[0])
        raise SettingsError(
            f"{path}, line {line + 1}: this is not valid YAML: {str(error.problem)[:200]}.\n    {shown}\nFix: {advice}."
        ) from error
    except yaml.reader.ReaderError as error:
        raise SettingsError(
            f"{_line_at(path, text, error.position)}: there is a control character here.\n"
            "Fix: give a YAML file, saved as plain text."
        ) from error
    except SettingsError:
        raise
    except (ValueError, OverflowError) as error:
        raise SettingsError(f"{path} cannot be read: {error}.\nFix: check that it is a settings file.") from error


def _line_at(path: Path, text: str, position: int) -> Line:
    return Line(str(path), text.count("\n", 0, position) + 1)


def _require_readable(line: Line, text: str) -> None:
    if UNREADABLE in text:
        raise SettingsError(
            f"{line}: {text[:100].replace(UNREADABLE, '?')!r} has letters that cannot be read, as the file is not "
            "saved as UTF-8.\nFix: save it as UTF-8. In Notepad, that is under File > Save As > Encoding."
        )


def _lost_keys(earlier: Any, later: Any) -> list[str]:
    if not isinstance(earlier, Block):
        return []
    later = later if isinstance(later, Block) else {}
    return [lost for key in earlier for lost in (_lost_keys(earlier[key], later[key]) if key in later else [key])]


def _require_within_limits(depth: int, values: int, letters: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(f"it nests beyond {MAX_DEPTH} levels")
    if values > MAX_VALUES or letters > MAX_LETTERS:
        raise ValueError(f"it expands beyond {MAX_VALUES} values or {MAX_LETTERS // 2**20} MiB")


class _Composer(yaml.SafeLoader):
    """Stops at the limits, instead of parsing all of a file that will be refused."""

    depth = values = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.values += not (isinstance(parent, yaml.MappingNode) and index is None)  # Keys are not values.
        _require_within_limits(self.depth, self.values)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


class _Converter:
    def __init__(self, path: str, warn: Warn) -> None:
        self._path, self._warn, self._values, self._letters = path, warn, 0, 0

    def convert(self, node: yaml.Node, depth: int) -> Any:
        self._values += 1
        self._letters += len(node.value)
        _require_within_limits(depth, self._values, self._letters)
        if isinstance(node, yaml.ScalarNode):
            _require_readable(self._line(node), node.value)
        if isinstance(node, yaml.MappingNode):
            data: Any = self._mapping(node, depth)
        elif isinstance(node, yaml.SequenceNode):
            data = [self.convert(item, depth + 1) for item in node.value]
        elif node.tag in (f"{_TAG}null", f"{_TAG}python/none"):
            return None
        elif getattr(node, "style", None):
            # JSON writes a letter beyond 16 bits as two escapes, and a stray half can be in no file or name.
            whole = node.value.encode("utf-16", "surrogatepass") if _SURROGATE.search(node.value) else None
            return whole.decode("utf-16", "replace") if whole else node.value
        else:
            return Unquoted(node.value)
        return self._contents(node, data) if node.tag.startswith(f"{_TAG}python/object") else data

    def _contents(self, node: yaml.Node, data: Any) -> Any:
        """What a dumped Python object holds. Nothing that its tag names is imported or called."""
        if isinstance(data, Block):
            if node.tag.startswith(f"{_TAG}python/object:"):
                return data
            if "dictitems" in data or "dict" in node.tag.lower():
                return data.get("dictitems")
            return data.get("state", data)
        match node.tag.rpartition(".")[2].rpartition(":")[2], data:
            case "getattr", [_, str(member)]:
                return member
            case "Path" | "PosixPath" | "WindowsPath", [*parts] if all(isinstance(part, str) for part in parts):
                return "/".join(part.rstrip("/\\") for part in parts)
            case "OrderedDict", [list(pairs)] if all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
                block = Block()
                for (key, value), pair in zip(pairs, node.value[0].value, strict=False):
                    block.put(str(key), value, self._line(pair if isinstance(pair, yaml.Node) else node))
                return block
            case _, [only]:  # A member of an enum.
                return only
        return data or None

    def _line(self, node: yaml.Node) -> Line:
        return Line(self._path, node.start_mark.line + 1, node.start_mark.column)

    def _key(self, node: yaml.Node, depth: int) -> str:
        self._values -= 1
        key = self.convert(node, depth)
        if key is None and isinstance(node, yaml.ScalarNode):
            return str(node.value)
        if not isinstance(key, str):
            raise yaml.MarkedYAMLError(problem="a key must be text", problem_mark=node.start_mark)
        return str(key)

    def _mapping(self, node: yaml.MappingNode, depth: int) -> Block:
        block, merged = Block(), []
        for key_node, value_node in node.value:
            key, line = self._key(key_node, depth + 1), self._line(key_node)
            value = self.convert(value_node, depth + 1)
            if key_node.tag == f"{_TAG}merge":
                merged += value if isinstance(value, list) else [value]
                continue
            if key in block:
                repeated = f"{key[:80]!r} was already given on line {block.lines[key].number}"
                if lost := _lost_keys(block[key], value):
                    raise SettingsError(
                        f"{line}: {repeated}, and its {lost[0][:80]!r} there would be lost.\nFix: join the two blocks."
                    )
                self._warn(line, f"{repeated}; the last one counts.")
            block.put(key, value, line)
        for source in merged:
            if not isinstance(source, Block):
                raise yaml.MarkedYAMLError(problem="<< needs a block of keys", problem_mark=node.start_mark)
            for key in source:
                if key not in block:
                    block.put(key, source[key], source.lines[key])
        return block
