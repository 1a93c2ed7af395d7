"""The page, saved or live. Its templates escape all text, and it runs no script but its own two."""

from __future__ import annotations

import base64
import functools
import hashlib
import itertools
from collections.abc import Callable, Sequence
from importlib import resources
from typing import Any, NamedTuple

import jinja2

from trainers import __version__
from trainers.report import agent_charts, settings
from trainers.report.changes import changes
from trainers.report.charts import COLOURS, MARKS, Figure, Mark, Series, curve_figure
from trainers.report.curves import Curve
from trainers.report.runs import PARTS, Run, last_before
from trainers.report.verdict import is_better, is_learning, measure_of, number
from trainers.results.diagnostics.advice import advise
from trainers.results.diagnostics.agent_view.format import ENDINGS
from trainers.results.stats import EVALUATED, GROUP_REWARD, REWARD

_FIRST_TAGS = (GROUP_REWARD, EVALUATED[0], "Environment/Episode Length", "Policy/Entropy")
_MOST_EVENTS = 50


class Status(NamedTuple):
    """What a live page says about this moment."""

    text: str
    is_training: bool = False
    error: str = ""


class Group(NamedTuple):
    """Runs that differ only in their seeds."""

    runs: list[Run]
    colour: str

    @property
    def label(self) -> str:
        names = sorted(run.name for run in self.runs)
        return ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more"


def page(runs: Sequence[Run]) -> str:
    """A saved report."""
    more = f" and {len(runs) - 1} more" if len(runs) > 1 else ""
    return document(f"PlayCoach report: {runs[-1].name}{more}", content(runs), live=False)


def document(title: str, content: str, live: bool) -> str:
    scripts, hashes = _scripts()
    policy = f"default-src 'none'; script-src {hashes}; style-src 'unsafe-inline'; img-src data:"
    if live:
        policy += "; connect-src 'self'"
    style = resources.files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    return _render("page.html", title=title, content=content, live=live, policy=policy, scripts=scripts, style=style)


def content(runs: Sequence[Run], status: Status | None = None) -> str:
    """All that changes on a live page. `runs` are in the order in which they started."""
    groups = _groups(runs[::-1])
    known = [group for group in groups if group.runs[0].settings]
    return _render(
        "content.html",
        status=status,
        behaviors=[
            _behavior(name, runs, groups) for name in dict.fromkeys(n for run in runs[::-1] for n in run.curves)
        ],
        groups=groups,
        advice=[(run, found) for run in runs[::-1] if (found := advise(run.journal))],
        latest=runs[-1] if runs else None,
        known=known,
        differences=settings.differences([group.runs[0].settings for group in known]),
        timed=[run for run in runs[::-1] if run.seconds],
        parts=dict(zip(PARTS, COLOURS[4:], strict=False)),
    )


def _groups(runs: Sequence[Run]) -> list[Group]:
    groups: list[Group] = []
    colours = itertools.cycle(COLOURS)
    for run in runs:
        if group := next((group for group in groups if _differ_only_in_seed(run, group.runs[0])), None):
            group.runs.append(run)
        else:
            groups.append(Group([run], next(colours)))
    return groups


def _differ_only_in_seed(run: Run, other: Run) -> bool:
    # The settings do not show what was changed in the Editor between two runs.
    if settings.ENV_PATH not in run.settings or run.curves.keys() != other.curves.keys():
        return False
    return settings.without_bookkeeping(run.settings) == settings.without_bookkeeping(other.settings)


def _behavior(name: str, runs: Sequence[Run], groups: Sequence[Group]) -> dict[str, Any]:
    groups = [group for group in groups if name in group.runs[0].curves]
    run = groups[0].runs[0]
    earlier = last_before(run, runs, name)
    agent = run.agent.behaviors.get(name)
    measure = measure_of(run, name) or (earlier and measure_of(earlier, name))
    measured = measure.name if measure else "return"
    events = [(g, r, event) for g in groups for r in g.runs for event in r.events(name)[:_MOST_EVENTS]]
    marks = [Mark(g.label, event.step, event.kind, f"{r.name}: {event.text}") for g, r, event in events]

    def measured_curve(each: Run) -> Curve | None:
        own = measure_of(each, name)
        return own.curve if own and own.name == measured else None

    def figures(tags: Sequence[str]) -> dict[str, Figure]:
        return {tag: curve_figure(_series(groups, functools.partial(_tagged, name, tag))) for tag in tags}

    tags = {tag for group in groups for each in group.runs for tag in each.curves[name]}
    game_stats = agent.game_stats if agent else {}
    first = [tag for tag in (*game_stats, *_FIRST_TAGS) if tag in tags]
    main_series = _series(groups, measured_curve)
    return {
        "name": name,
        "run": run,
        "earlier": earlier,
        "learning": is_learning(run, name),
        "better": is_better(run, earlier, name),
        "changes": changes(earlier, run, name) if earlier else [],
        "measured": measured,
        "main": curve_figure(main_series, marks, legend=len(groups) > 1) if main_series else None,
        "has_bands": any(len(group.runs) > 1 for group in groups),
        "game_stats": game_stats,
        "first": figures(first),
        "others": figures(sorted(tags.difference(first), key=lambda tag: (tag != REWARD, tag))),
        "events": events,
        "agent": agent,
    }


def _tagged(behavior: str, tag: str, run: Run) -> Curve | None:
    return run.curves[behavior].get(tag)


def _series(groups: Sequence[Group], curve_of: Callable[[Run], Curve | None]) -> list[Series]:
    return [
        Series.of(group.label, group.colour, curves)
        for group in groups
        if (curves := [curve for curve in map(curve_of, group.runs) if curve])
    ]


@functools.cache
def _scripts() -> tuple[list[str], str]:
    """(the scripts, their hashes as a Content Security Policy lists them)"""
    from plotly.offline import get_plotlyjs

    scripts = [get_plotlyjs(), resources.files(__package__).joinpath("page.js").read_text(encoding="utf-8")]
    digests = [base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts]
    return scripts, " ".join(f"'sha256-{digest}'" for digest in digests)


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": number, "count": "{:,.0f}".format, "percent": "{:.0%}".format}
    templates.globals |= {"version": __version__, "charts": agent_charts, "ENDINGS": ENDINGS, "MARKS": MARKS}
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates


def _render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)
