"""The text of a settings file, freed of what editors, web pages and word processors did to it."""

from __future__ import annotations

import codecs
import json
import re
from pathlib import Path

from envs.git_lfs import LFS_POINTER, is_lfs_pointer
from trainers.errors import SettingsError

MAX_BYTES = 2**20
# Stands for bytes that are no Unicode. Unlike U+FFFD, no name of a stored run has it.
UNREADABLE = "\ufdd0"
codecs.register_error("unreadable", lambda error: (UNREADABLE, error.end))
# Bytes of a code page can happen to spell these in UTF-8, and YAML would stop or break the line there.
_MISREAD = re.compile("[\x80-\x9f\u2028\u2029\ufffe\uffff]")
_ODD_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f\u3000]")
_INVISIBLE = re.compile("[\u200b\u2060\ufeff]|^\u00ef\u00bb\u00bf")  # Byte-order marks, also a garbled one.
_QUOTED_OR_TAB = re.compile(r"""("[^"\n]*"|'[^'\n]*')|\t""")
_DOUBLE_QUOTED = r'"[^"\n]*+"'
_PATHS = re.compile(
    rf"(?:path|_dir|initialize_from|copy_model_to|demos|rivals): ++{_DOUBLE_QUOTED}"
    rf'|(?:demos|rivals):\s++\[(?:{_DOUBLE_QUOTED}|[^]["])*+\]'
    r"|(?:demos|rivals): *+(?:#.*+)?(?:\n *+(?:[-#].*+)?$)*+",
    re.M,
)
_ESCAPED_LETTER = re.compile(r"\\(x[A-F][0-9A-F]|u[0-9A-F]{4}|U[0-9A-F]{8})")
_TYPOGRAPHIC_QUOTES = re.compile(
    "(?<=[ \\[,])[\u201c\u2018]([^\n'\u201c\u2018\u201d\u2019]*)[\u201d\u2019](?= *(?:$|[#,:\\]]))", re.M
)


def read_text(path: Path) -> str:
    """In UTF-8, UTF-16 or UTF-32, with every line ending made a newline."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SettingsError(
            f"The settings file '{path}' cannot be read: {error.strerror} (working folder: {Path.cwd()}).\n"
            "Fix: give the path of a YAML file."
        ) from error
    if is_lfs_pointer(data):
        raise SettingsError(f"'{path}' {LFS_POINTER}")
    if len(data) > MAX_BYTES:
        raise SettingsError(f"'{path}' is larger than 1 MiB.\nFix: check that it is a settings file.")
    text = data.decode(json.detect_encoding(data), "unreadable")  # YAML allows the encodings that JSON does.
    return re.sub(r"\r{1,8}\n|\r", "\n", text)


def tidy(text: str) -> str:
    """Removes odd spaces, curly quotes, tabs and Markdown fences. Line numbers stay as they are."""
    text = _ODD_SPACE.sub(" ", _INVISIBLE.sub("", _MISREAD.sub(UNREADABLE, text))).rstrip("\x00\x1a")
    text = re.sub(r"^```\w* *$", "", text, flags=re.MULTILINE)
    text = re.sub(r"^[ \t]+", lambda indent: indent[0].expandtabs(4), text, flags=re.MULTILINE)
    text = _QUOTED_OR_TAB.sub(lambda match: match[1] or " ", text)
    text = _TYPOGRAPHIC_QUOTES.sub(r"'\1'", text)
    return _PATHS.sub(lambda paths: re.sub(_DOUBLE_QUOTED, _keep_backslashes, paths[0]), text)


def _keep_backslashes(match: re.Match[str]) -> str:
    r"""In "C:\temp\new" no escape is meant. In "K\xE4fer.demo", as YAML libraries write it, one is."""
    if re.search(r'\\[\\"]', match[0]) or "\\" not in _ESCAPED_LETTER.sub("", match[0]):
        return match[0]
    return match[0].replace("\\", "\\\\")
