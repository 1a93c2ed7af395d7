"""The page, saved or live. Its templates escape all text, and it runs no script but its own two."""

from __future__ import annotations

import base64
import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

import jinja2

from trainers import __version__
from trainers.report import agent_charts, history, ramps, settings
from trainers.report.changes import changes
from trainers.report.charts import COLOURS, MARKS, Figure, Mark, Series, curve_figure
from trainers.report.curves import Curve
from trainers.report.measures import LENGTH_TAG, main_measure, number
from trainers.report.ray_chart import rays_of
from trainers.report.runs import PARTS, Run
from trainers.report.verdict import is_better, is_learning, side_by_side
from trainers.results.diagnostics.agent_view.format import ENDINGS
from trainers.results.stats import EVALUATED, GROUP_REWARD, MATCHES, REWARD

_FIRST_TAGS = (*MATCHES, GROUP_REWARD, EVALUATED[0], LENGTH_TAG, "Policy/Entropy")
_MOST_EVENTS, _MOST_COMPARISONS = 50, 20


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
    return render("page.html", title=title, content=content, live=live, policy=policy, scripts=scripts, style=style)


def content(runs: Sequence[Run], status: Status | None = None, numbers: Mapping[str, int] | None = None) -> str:
    """All that changes on a live page. `runs` are in the order in which they started.

    A run's colour follows from its number, which is its place in `runs` unless `numbers` has it by name.
    """
    groups = _groups(runs[::-1], numbers or {run.name: index for index, run in enumerate(runs)})
    known = [group for group in groups if group.runs[0].settings]
    return render(
        "content.html",
        status=status,
        behaviors=[
            _behavior(name, runs, groups) for name in dict.fromkeys(n for run in runs[::-1] for n in run.curves)
        ],
        groups=groups,
        runs=runs[::-1],
        latest=runs[-1] if runs else None,
        known=known,
        differences=settings.differences([group.runs[0].settings for group in known]),
        timed=[run for run in runs[::-1] if run.seconds],
        parts=dict(zip(PARTS, COLOURS[4:], strict=False)),
    )


def _groups(runs: Sequence[Run], numbers: Mapping[str, int]) -> list[Group]:
    groups: list[list[Run]] = []
    for run in runs:
        if group := next((group for group in groups if _differ_only_in_seed(run, group[0])), None):
            group.append(run)
        else:
            groups.append([run])
    return [Group(group, COLOURS[numbers[group[-1].name] % len(COLOURS)]) for group in groups]


def _differ_only_in_seed(run: Run, other: Run) -> bool:
    # The settings do not show what was changed in the Editor between two runs.
    if settings.ENV_PATH not in run.settings or run.curves.keys() != other.curves.keys():
        return False
    return settings.without_bookkeeping(run.settings) == settings.without_bookkeeping(other.settings)


def _behavior(name: str, runs: Sequence[Run], groups: Sequence[Group]) -> dict[str, Any]:
    groups = [group for group in groups if name in group.runs[0].curves]
    run = groups[0].runs[0]
    earlier = history.earlier_runs(run, runs, name)[:_MOST_COMPARISONS]
    groups.sort(key=lambda group: (run not in group.runs, not set(earlier[:1]) & set(group.runs)))
    # Until a new Play has something to show, the last one's parts stay, so that the page keeps its shape.
    recent = [run, *earlier]
    measured = next((measure.name for each in recent if (measure := main_measure(each, name))), "return")
    views = [(each, each.agent.behaviors.get(name)) for each in recent]
    events = [(g, r, event) for g in groups for r in g.runs for event in r.events(name)[:_MOST_EVENTS]]
    marks = [Mark(g.label, event.step, event.kind, f"{r.name}: {event.text}") for g, r, event in events]

    def measured_curve(each: Run) -> Curve | None:
        own = main_measure(each, name)
        return own.curve if own and own.name == measured else None

    def figures(tags: Sequence[str]) -> dict[str, Figure]:
        return {tag: curve_figure(_series(groups, functools.partial(_tagged, name, tag))) for tag in tags}

    tags = {tag for group in groups for each in group.runs for tag in each.curves[name]}
    game_tags = [tag for each in recent[::-1] for tag in each.game_stats(name)]
    first = [tag for tag in (*game_tags, *_FIRST_TAGS) if tag in tags]
    ramped = {
        f"Ramp: {parameter}": curve_figure(_series(groups, functools.partial(ramps.curve, name, parameter)))
        for parameter in dict.fromkeys(parameter for each in recent for parameter in each.recorded(name).ramps)
    }
    main_series = _series(groups, measured_curve)
    return {
        "name": name,
        "run": run,
        "learning": is_learning(run, runs, name),
        "comparisons": [_comparison(run, each, runs, name) for each in earlier],
        "measured": measured,
        "model": run.models.get(name),
        "main": curve_figure(main_series, marks, legend=len(groups) > 1) if main_series else None,
        "has_bands": any(len(group.runs) > 1 for group in groups),
        "game_stats": run.game_stats(name),
        "first": ramped | figures(first),
        "others": figures(sorted(tags.difference(first), key=lambda tag: (tag != REWARD, tag))),
        "events": events,
        "agent_run": next((each for each, view in views if view and view.sampled_steps), None),
    }


def _comparison(run: Run, earlier: Run, runs: Sequence[Run], behavior: str) -> dict[str, Any]:
    found = changes(earlier, run, behavior)
    if change := history.changed_rewards(run, earlier, runs, behavior):
        found.insert(0, change[0].upper() + change[1:])
    return {
        "name": earlier.name,
        "answer": is_better(run, earlier, runs, behavior),
        "changes": found,
        "has_other_rewards": bool(change),
        "figures": side_by_side(run, earlier, behavior),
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
    templates.globals |= {"version": __version__, "charts": agent_charts, "rays_of": rays_of}
    templates.globals |= {"ENDINGS": ENDINGS, "MARKS": MARKS}
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)
