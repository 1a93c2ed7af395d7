"""One declaration gives a setting its flag, its help, its schema and its row in the manual."""

import argparse
import re

import pytest

from docs.generate import PAGE, SECTIONS, TABLE, generated, own_fields
from trainers.cli import main
from trainers.cli.flags import add_setting_flags, overrides_of
from trainers.settings.fields import Count, Section, declaration_of, setting
from trainers.settings.parameters import SamplerParameters

# The manual explains lessons and samplers by example, and no file can hold the block that --demo makes.
WITHOUT_TABLE = (SamplerParameters, *(SECTIONS[name] for name in ("Sampler", "Lesson", "Parameter", "DemoCloning")))


def test_the_generated_files_are_current():
    for path, text in generated().items():
        assert path.read_text(encoding="utf-8") == text, "run: python run.py generate"


@pytest.mark.parametrize("name", [name for name, each in SECTIONS.items() if not issubclass(each, WITHOUT_TABLE)])
def test_every_setting_is_described_in_the_manual(name):
    fields = own_fields(SECTIONS[name])
    listed = " ".join(names for _, names in TABLE.findall(PAGE.read_text(encoding="utf-8"))).split()
    assert [key for key, field in fields.items() if not field.description] == [], "declare it with setting()"
    assert name in listed or not fields, f"add <!-- generated from {name} --> to docs/settings.md"


def test_every_declared_flag_can_be_typed(capsys):
    declared = [declaration_of(field).flag for each in SECTIONS.values() for field in each.model_fields.values()]
    with pytest.raises(SystemExit):
        main(["--help"])
    options = re.findall(r"^  (-\S.*?)(?:  |$)", capsys.readouterr().out, re.MULTILINE)
    assert {flag.split()[0] for flag in declared if flag} <= set(re.findall(r"--[\w-]+", " ".join(options)))


def test_a_new_setting_needs_one_line():
    class Garden(Section):
        trees: Count = setting(3, "Trees, 100% real", "--trees N", added=True)

    class Park(Garden):
        pass

    parser = argparse.ArgumentParser()
    add_setting_flags(parser, Park, "park")
    assert "Trees, 100% real (3)" in parser.format_help()
    assert Park(**overrides_of(parser.parse_args(["--trees=5"]))["park"]).model_dump() == {"trees": 5}
    assert Park().model_dump() == {}
