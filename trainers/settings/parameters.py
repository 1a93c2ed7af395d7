"""`environment_parameters`: constants, samplers, curricula and ramps."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from trainers.settings.fields import AnyCase, Float, Float32, Natural, Section, Seed, Text, setting, within
from trainers.settings.ramp import RAMP_LEVELS, RampSettings


class SamplerParameters(Section):
    seed: Seed = -1


class Constant(SamplerParameters):
    value: Float32 = 0.0


class Uniform(SamplerParameters):
    min_value: Float32 = 0.0
    max_value: Float32 = 1.0

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        _require_ordered([self.min_value, self.max_value])
        return self


class Gaussian(SamplerParameters):
    mean: Float32 = 1.0
    st_dev: Annotated[Float, within(0, 3.4e38)] = 1.0


def _require_ordered(interval: list[float]) -> list[float]:
    if len(interval) != 2 or interval[0] > interval[1]:
        raise ValueError(f"{interval[:8]} must be a minimum and then a maximum")
    return interval


Interval = Annotated[list[Float32], AfterValidator(_require_ordered)]


class MultiRangeUniform(SamplerParameters):
    intervals: list[Interval] = setting([[0.0, 1.0]], "Ranges to draw from, each as [minimum, maximum]", min_length=1)


SAMPLERS: dict[str, type[SamplerParameters]] = {
    "constant": Constant,
    "uniform": Uniform,
    "gaussian": Gaussian,
    "multirangeuniform": MultiRangeUniform,
}


class Sampler(Section):
    sampler_type: Annotated[Literal["constant", "uniform", "gaussian", "multirangeuniform"], AnyCase]
    sampler_parameters: SerializeAsAny[SamplerParameters]

    @field_validator("sampler_parameters", mode="plain")
    @classmethod
    def _parameters_of_the_type(cls, data: Any, info: ValidationInfo) -> Any:
        kind = SAMPLERS.get(info.data.get("sampler_type", ""))
        return kind.model_validate(data, context=info.context) if kind else SamplerParameters()

    def __str__(self) -> str:
        """As mlagents-learn prints it."""
        parameters = self.sampler_parameters
        if isinstance(parameters, Constant):
            return f"Float: value={parameters.value}"
        listed = ", ".join(f"{name}={value}" for name, value in parameters.model_dump(exclude={"seed"}).items())
        return f"{type(parameters).__name__} sampler: {listed}"

    def brief(self) -> str:
        """A constant as its number alone."""
        own = self.sampler_parameters
        return f"{own.value:.9g}" if isinstance(own, Constant) else str(self)


def _as_sampler(value: Any) -> Any:
    """A number is a constant. Some releases dumped a sampler's parameters without its type."""
    if not isinstance(value, Mapping | Sampler):
        return {"sampler_type": "constant", "sampler_parameters": {"value": value}}
    for name, kind in SAMPLERS.items():
        if isinstance(value, Mapping) and value.keys() | {"seed"} == kind.model_fields.keys():
            return {"sampler_type": name, "sampler_parameters": value}
    return value


class CompletionCriteria(Section):
    behavior: Text = setting(..., "The behavior whose progress ends the lesson")
    measure: Annotated[Literal["reward", "progress", "group_reward", "elo"], AnyCase] = setting(
        "reward", "What is compared with the threshold; reward leaves out group rewards"
    )
    min_lesson_length: Natural = setting(0, "Episodes to finish in the lesson before it can end")
    signal_smoothing: bool = setting(True, "Mix in a quarter of the previous check's reward")
    threshold: Float = setting(0.0, "The lesson ends once the measure is above this")
    require_reset: bool = setting(False, "Reset the games when the lesson ends")

    @model_validator(mode="after")
    def _progress_is_a_share(self) -> Self:
        if self.measure == "progress" and not 0 <= self.threshold <= 1:
            raise ValueError("with measure: progress, the threshold must be from 0 to 1")
        return self


class Lesson(Section):
    value: Annotated[Sampler, BeforeValidator(_as_sampler)]
    name: Text
    completion_criteria: CompletionCriteria | None = setting(None, "When the lesson ends")


class Parameter(Section):
    """A `ramp` fills `curriculum` with a lesson for each of its levels, which is named by its value."""

    curriculum: list[Lesson] = Field([], min_length=1)
    ramp: RampSettings | None = None

    @model_validator(mode="before")
    @classmethod
    def _has_one_form(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and ("curriculum" in data) == (data.get("ramp") is not None):
            raise ValueError("it must have either a curriculum, or a ramp such as {easy: 4, hard: 30}")
        return data

    @model_serializer(mode="wrap")
    def _as_written(self, dump: Any) -> Any:
        return {key: value for key, value in dump(self).items() if (key == "ramp") == bool(self.ramp)}

    def remarks(self) -> Iterator[tuple[str, str]]:
        if not self.ramp and (last := self.curriculum[-1]).completion_criteria:
            yield "curriculum", f"The lesson {last.name!r} is the last, so its completion_criteria have no effect."

    @model_validator(mode="after")
    def _lessons_can_end(self) -> Self:
        if ramp := self.ramp:
            levels = range(RAMP_LEVELS + 1)
            self.curriculum = [
                Lesson(name=ramp.name_of(each), value=_as_sampler(ramp.value_at(each))) for each in levels
            ]
            return self
        for lesson in self.curriculum[:-1]:
            if not lesson.completion_criteria:
                raise ValueError(f"the lesson {lesson.name!r} needs completion_criteria, as another follows it")
        return self


def _ascii_only(name: str) -> str:
    if not name.isascii():
        raise ValueError(f"Unity reads parameter names as ASCII, and {name[:80]!r} is not")
    return name


ParameterName = Annotated[Text, AfterValidator(_ascii_only)]


def as_curricula(parameters: Any) -> Any:
    """A number or a sampler is a curriculum of one lesson, named after its parameter."""
    if not isinstance(parameters, Mapping):
        return {} if parameters is None else parameters
    return {
        name: value
        if isinstance(value, Parameter) or (isinstance(value, Mapping) and value.keys() & Parameter.model_fields)
        else {"curriculum": [{"name": name, "value": value}]}
        for name, value in parameters.items()
    }


def current_lessons(parameters: Mapping[str, Parameter], numbers: Mapping[str, int]) -> dict[str, Lesson]:
    """`numbers` are those of a run's status."""
    return {name: own.curriculum[: numbers.get(name, 0) + 1][-1] for name, own in parameters.items()}


def last_lessons(parameters: Mapping[str, Parameter], seed: int) -> dict[str, Sampler]:
    """Samplers without a seed get one that follows from `seed`."""
    samplers = {name: parameter.curriculum[-1].value.model_copy(deep=True) for name, parameter in parameters.items()}
    for index, sampler in enumerate(samplers.values()):
        if sampler.sampler_parameters.seed == -1:
            sampler.sampler_parameters.seed = (seed * len(samplers) + index) % 2**31
    return samplers
