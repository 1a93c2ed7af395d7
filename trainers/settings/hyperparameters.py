"""`hyperparameters`, which differ with the type of trainer."""

from __future__ import annotations

from typing import Annotated, ClassVar, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from trainers.settings.fields import AnyCase, Count, Fraction, Natural, NonNegative, Positive, Section, setting

__all__ = [
    "Hyperparameters",
    "OffPolicyHyperparameters",
    "OnPolicyHyperparameters",
    "POCAHyperparameters",
    "PPOHyperparameters",
    "SACHyperparameters",
]

Schedule = Annotated[Literal["linear", "constant"], AnyCase]


class Hyperparameters(Section):
    SEES_GROUPMATES: ClassVar[bool] = False  # Workers then record the groupmates, without importing the trainer.

    batch_size: Count = setting(1024, "Steps in a minibatch")
    learning_rate: NonNegative = setting(3e-4, "The optimizer's learning rate at the start")
    learning_rate_schedule: Schedule = setting("linear", "Whether the learning rate falls until max_steps")


class OnPolicyHyperparameters(Hyperparameters):
    buffer_size: Count = setting(10240, "An update comes once more steps than this are gathered")
    beta: NonNegative = setting(0.005, "The weight of the entropy bonus")
    epsilon: Positive = setting(0.2, "The clipping range of the policy's ratio")
    lambd: Fraction = setting(0.95, "The lambda of generalised advantage estimation")
    num_epoch: Count = setting(3, "Passes over the buffer in each update")
    beta_schedule: Schedule | None = setting(None, "The schedule of beta, if not that of the learning rate")
    epsilon_schedule: Schedule | None = setting(None, "The schedule of epsilon, if not that of the learning rate")

    @model_validator(mode="after")
    def _schedules_follow_the_learning_rate(self) -> Self:
        self.beta_schedule = self.beta_schedule or self.learning_rate_schedule
        self.epsilon_schedule = self.epsilon_schedule or self.learning_rate_schedule
        return self


class PPOHyperparameters(OnPolicyHyperparameters):
    shared_critic: bool = setting(False, "PPO only: put the value head on the actor's body")


class POCAHyperparameters(OnPolicyHyperparameters):
    SEES_GROUPMATES = True


class FastOnPolicyHyperparameters(OnPolicyHyperparameters):
    batch_size: Count = setting(128, "Steps in a minibatch")
    buffer_size: Count = setting(1024, "An update comes once more steps than this are gathered")
    learning_rate: NonNegative = setting(1e-3, "The critic's learning rate, and the highest of the actor")
    learning_rate_schedule: Schedule = setting("constant", "Whether the learning rate falls until max_steps")
    beta: NonNegative = setting(1e-3, "The weight of the entropy bonus")
    lambd: Fraction = setting(0.9, "The lambda of generalised advantage estimation")
    num_epoch: Count = setting(10, "Passes over the buffer; with threaded, as few as 2 if the next buffer is full")
    target_kl: Positive = setting(0.02, "How far an update should move the policy; the actor's rate adapts to it")
    adaptive_gamma: bool = setting(True, "Treat gamma as a ceiling, and lower it to fit the game and the run")


class FastPPOHyperparameters(FastOnPolicyHyperparameters, PPOHyperparameters):
    pass


class FastPOCAHyperparameters(FastOnPolicyHyperparameters, POCAHyperparameters):
    SEES_GROUPMATES = True


class OffPolicyHyperparameters(Hyperparameters):
    batch_size: Count = setting(128, "Steps in a minibatch")
    learning_rate_schedule: Schedule = setting("constant", "Whether the learning rate falls until max_steps")
    buffer_size: Count = setting(50000, "Steps kept for replay")
    buffer_megabytes: Positive | None = setting(None, "Keep fewer steps if they would take more than this", added=True)
    buffer_init_steps: Natural = setting(0, "Steps before learning starts")
    tau: Fraction = setting(0.005, "How far the target network moves in each gradient step")
    steps_per_update: Positive = setting(1.0, "Agent steps for each gradient step; it may be a fraction")
    max_steps_per_update: Positive | None = setting(
        None, "With threaded: leave out gradient steps that there is no time for, up to this ratio", added=True
    )
    save_replay_buffer: bool = setting(False, "Write the whole buffer beside the checkpoints, for --resume")
    reward_signal_steps_per_update: Positive | None = setting(None, "Replaces steps_per_update for learned rewards")
    prioritized_replay: bool = setting(False, "Replay steps with a large error more often", added=True)
    priority_alpha: NonNegative = setting(0.6, "How much the error counts in a step's priority", added=True)
    priority_beta: Fraction = setting(0.4, "How far the bias of priorities is corrected; it stays constant", added=True)

    @model_validator(mode="after")
    def _signals_follow_the_policy(self) -> Self:
        self.reward_signal_steps_per_update = self.reward_signal_steps_per_update or self.steps_per_update
        return self


class SACHyperparameters(OffPolicyHyperparameters):
    init_entcoef: Positive = setting(1.0, "The entropy coefficient at the start; it is then learned")


class FastSACHyperparameters(OffPolicyHyperparameters):
    learning_rate: NonNegative = setting(1e-3, "The optimizer's learning rate at the start")
    buffer_size: Count = setting(500_000, "Steps kept for replay")
    buffer_init_steps: Natural = setting(1000, "Steps before learning starts")
    steps_per_update: Positive = setting(2.0, "Agent steps for each gradient step; it may be a fraction")
    tau: Fraction = setting(0.02, "How far the target network moves in every second gradient step")
    n_step: Count = setting(3, "Rewards that are summed before a critic's estimate takes over")
    n_step_without_ends: Count = setting(2, "The same, while the game has ended no episode early")
    recency: Annotated[Positive, Field(ge=1)] = setting(2.0, "How much replay prefers new steps; 1 draws all alike")
    critic_hidden_units: Count = setting(128, "The width of the critics' two layers")
    target_deviation: Positive = setting(0.12, "The most noise on a continuous action of -1 to 1, after the start")
    target_entropy_share: Fraction = setting(0.15, "The most entropy to keep in choices, as a share of a random one's")
    exploration: NonNegative = setting(0.0, "How hard to search while rewards are rare; auto takes 1", added=True)
    always_remember: bool = setting(False, "Use the network's history at once, with no test of the need", added=True)
    adaptive_gamma: bool = setting(True, "Treat gamma as a ceiling, and lower it to fit the game and the run")


class BCHyperparameters(Hyperparameters):
    batch_size: Count = setting(256, "Steps in a minibatch, unless behavioral_cloning.batch_size is set")
    learning_rate: NonNegative = setting(1e-3, "The optimizer's learning rate at the start")
    held_out_fraction: Annotated[Fraction, Field(lt=1)] = setting(0.1, "The share of demonstrations kept for testing")


class AutoHyperparameters(Hyperparameters):
    """Any other key may stay in the file, so that changing trainer_type is enough. The run names them as ignored."""

    model_config = ConfigDict(extra="allow")

    updates_per_step: Positive | None = setting(
        None, "A fixed number of gradient steps for each step of an agent, so that a seed repeats"
    )


def caution_for(continuous_actions: int) -> float:
    """A factor on how warily fast_sac learns: 1 for up to three actions, and 3 for nine or more.

    Among many actions, the noise of the others hides what each one does.
    """
    return min(max(continuous_actions / 3, 1), 3)


def samples_with_tanh(hyperparameters: Hyperparameters) -> bool:
    """How a policy that has no trainer acts: as the built-in trainer of these settings would."""
    return isinstance(hyperparameters, SACHyperparameters | FastSACHyperparameters)


HYPERPARAMETERS: dict[str, type[Hyperparameters]] = {
    "ppo": PPOHyperparameters,
    "sac": SACHyperparameters,
    "poca": POCAHyperparameters,
    "auto": AutoHyperparameters,
    "fast_ppo": FastPPOHyperparameters,
    "fast_poca": FastPOCAHyperparameters,
    "fast_sac": FastSACHyperparameters,
    "bc": BCHyperparameters,
}
