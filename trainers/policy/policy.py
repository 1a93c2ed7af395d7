"""A network between its connectors."""

from __future__ import annotations

import contextlib
import copy
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from mlagents_envs.base_env import ActionTuple, BehaviorSpec

from envs.brain import BatchedStepResult, BrainParameters
from envs.nested import leaves
from envs.spaces import BehaviorSpaces, action_spec_of, join_actions, join_by_space, leaf_spaces, split_actions
from trainers.buffers import AgentBuffer, SampleBatch
from trainers.connectors import (
    ActionConnectorDataType,
    ActionConnectorPipeline,
    AgentConnectorDataType,
    AgentConnectorPipeline,
    AgentConnectorsOutput,
    ConnectorContext,
    MeanStdFilterAgentConnector,
    get_action_connectors_from_config,
    get_agent_connectors_from_config,
    get_connector,
)
from trainers.connectors.base import agent_keys, batch_shape, forget
from trainers.connectors.feel import FeelAgentConnector
from trainers.errors import ConnectorError
from trainers.filters import MeanStdFilter
from trainers.networks.sampling import Sample, sample_actions
from trainers.networks.spec import Network, NetworkSpec, Weights
from trainers.policy.repeats import Repeats, repeat_random_actions
from trainers.settings import TrainerSettings
from trainers.settings.hyperparameters import samples_with_tanh

logger = logging.getLogger(__name__)

Brain: TypeAlias = BehaviorSpec | BrainParameters | BehaviorSpaces


class Decision(NamedTuple):
    """What a policy did for some agents. `output` is the action connectors' (actions, states, fetches)."""

    output: tuple[Any, Any, Any]
    for_training: dict[str, Any]
    sample: Sample
    forbidden: np.ndarray | None
    memory: np.ndarray | None  # An LSTM's, before the step.


class PolicyStep(NamedTuple):
    """A policy's answer to one step of a behavior, with everything that a trajectory needs of it."""

    actions: ActionTuple  # One row for each record that was not `done`.
    ended: BatchedStepResult | None
    last_columns: dict[str, Any] | None  # What the agent connectors made of `ended`, for training.
    deciding: BatchedStepResult | None
    decision: Decision | None


class Policy:
    """What chooses a behavior's actions: agent connectors, a network, then action connectors.

    `brain` describes the behavior, and `config` is what stands under its name in a YAML file.
    `version` counts the updates that the weights have had. `unity_package` is the version of Unity's package
    that its models are for, or empty if that is not known.
    """

    agent_connectors: AgentConnectorPipeline
    action_connectors: ActionConnectorPipeline
    often_updated = False  # Workers then act in a way that takes new weights cheaply.
    is_training = False  # Whether it gathers experience for a trainer.
    repeat_chance = 0.0  # To explore: that of starting to repeat a random action. No copy or checkpoint keeps it.

    def __init__(
        self,
        brain: Brain,
        config: TrainerSettings | Mapping[str, Any] | None = None,
        seed: int | Sequence[int] | None = None,
        *,
        network: Network | None = None,
        tanh: bool | None = None,
        make_actor: Callable[[NetworkSpec], Network] | None = None,
    ) -> None:
        """Given a `network`, the policy has empty pipelines for the caller to fill. A trainer gives the last two."""
        self.spaces = BehaviorSpaces.of(brain)
        self.observation_space, self.action_space = self.spaces.observation, self.spaces.action
        self.config = TrainerSettings.of(config)
        self.deterministic = self.config.network_settings.deterministic
        self.rng = np.random.default_rng(seed)
        self.version = 0
        self.unity_package = self.config.game.model_package
        self._memories: dict[tuple[Any, Any], np.ndarray] = {}
        self._repeats: Repeats = {}
        if network is None:
            tanh = samples_with_tanh(self.config.hyperparameters) if tanh is None else tanh
            create_connectors_for_policy(self, self.config, tanh=tanh)
            network = self._new_network(tanh, make_actor)
        else:
            ctx = ConnectorContext.from_policy(self)
            self.agent_connectors, self.action_connectors = (AgentConnectorPipeline(ctx), ActionConnectorPipeline(ctx))
        self.network = network

    def get_weights(self) -> Weights:
        return self.network.get_weights()

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        self.network.set_weights(weights)

    @property
    def normalizer(self) -> MeanStdFilterAgentConnector | None:
        connectors = self.agent_connectors.connectors
        return next((each for each in connectors if isinstance(each, MeanStdFilterAgentConnector)), None)

    @property
    def feel(self) -> FeelAgentConnector | None:
        return next((each for each in self.agent_connectors.connectors if isinstance(each, FeelAgentConnector)), None)

    @property
    def observed_sensors(self) -> int:
        """How many of the network's sensors come from the game. With `feel`, the agent's own actions follow them."""
        return len(self.network.spec.sensors) - bool(self.feel)

    @property
    def filters(self) -> dict[str, MeanStdFilter]:
        return normalizer.filters if (normalizer := self.normalizer) else {}

    def freeze_filters(self) -> None:
        """From now on, what the policy observes leaves its filters as they are."""
        self._set_filter_mode("frozen")

    @contextlib.contextmanager
    def filters_paused(self) -> Iterator[None]:
        """Freeze them for the length of a `with` block."""
        mode = self._set_filter_mode("frozen")
        try:
            yield
        finally:
            self._set_filter_mode(mode)

    def _set_filter_mode(self, mode: str) -> str:
        """Gives the mode that the normalizer had. Nothing else sets it."""
        if normalizer := self.normalizer:
            mode, normalizer.mode = normalizer.mode, mode
        return mode

    def standardise(self, sensors: Sequence[np.ndarray]) -> list[np.ndarray]:
        """A buffer's sensors as the network would see them now."""
        return normalizer.standardise(sensors) if (normalizer := self.normalizer) else list(sensors)

    def act(self, step: BatchedStepResult, env_id: Any = 0) -> PolicyStep:
        """End the episodes that this step ends, then decide for the other agents, all at once."""
        ended, deciding = step.split()
        last_columns = None
        if ended is not None:
            last_columns = self._end_episodes(env_id, ended, step.agent_id[~step.done])
        if deciding is None:
            return PolicyStep(action_spec_of(self.action_space).empty_action(0), ended, last_columns, None, None)
        forbidden = np.concatenate(deciding.action_mask, axis=1) if deciding.action_mask else None
        decision = self.decide(env_id, deciding.agent_id, self.columns_of(deciding), forbidden)
        actions = join_actions(self.action_space, decision.output[0], len(deciding))
        return PolicyStep(actions, ended, last_columns, deciding, decision)

    def _end_episodes(self, env_id: Any, ended: BatchedStepResult, deciding: np.ndarray) -> dict[str, Any]:
        """Gives the last columns, for training.

        Unity runs a model on the last record of an agent that starts again later, and keeps the memory that comes
        out. A first episode starts from a blank one. So training tries both with a History, whatever the game does.
        """
        ids, seen = ended.agent_id, self.observe(env_id, ended.agent_id, self.columns_of(ended))
        keys = agent_keys(env_id, ids) if self.network.spec.history else []
        has_history = any(key in self._memories and self._memories[key].any() for key in keys)
        self.reset(env_id, ids)
        if feel := self.feel:
            feel.skip_first_record(env_id, np.setdiff1d(ids, deciding))
        if has_history:
            blank = np.zeros((len(ids), self.network.spec.state_size), np.float32)
            after = self.network.infer(list(seen.for_action[SampleBatch.OBS]), blank).memory.copy()
            is_kept = self.rng.random(len(ids)) < 0.5 if self.is_training else ~np.isin(ids, deciding)
            self._memories.update(compress(zip(keys, after, strict=True), is_kept))
        return seen.for_training

    def decide(self, env_id: Any, agent_id: Any, data: Any, forbidden: np.ndarray | None = None) -> Decision:
        """Run one agent's columns, or with an array of ids a batch's, through connectors and network."""
        seen = self.observe(env_id, agent_id, data)
        spec = self.network.spec
        batched = batch_shape(agent_id)
        sensors = [sensor if batched else np.asarray(sensor)[None] for sensor in seen.for_action[SampleBatch.OBS]]
        if (shapes := tuple([sensor.shape[1:] for sensor in sensors])) != spec.sensors:
            raise ConnectorError(
                f"The network takes observations of shapes {list(spec.sensors)}, but got {list(shapes)}.\n"
                "Fix: if the game has changed, prepend an agent connector that restores the old observations."
            )
        keys = agent_keys(env_id, agent_id) if spec.state_size else []
        memory = None
        if keys:
            blank = np.zeros(spec.state_size, np.float32)
            memory = np.array([self._memories.get(key, blank) for key in keys])
        heads = self.network.infer(sensors, memory)
        if keys:
            self._memories.update(zip(keys, heads.memory.copy(), strict=True))
        sample = sample_actions(heads, spec, forbidden, None if self.deterministic else self.rng)
        if self.repeat_chance and not self.deterministic:
            agents = keys or agent_keys(env_id, agent_id)
            repeat_random_actions(sample.values, forbidden, agents, self._repeats, self.repeat_chance, spec, self.rng)
        rows = slice(None) if batched else 0
        values = sample.values[rows].copy()  # An action connector that writes in place must not alter the sample.
        actions = split_actions(self.action_space, values[..., : spec.continuous], values[..., spec.continuous :])
        states = [heads.memory[rows]] if keys else []
        fetches = {AgentBuffer.ACTION_PROBS: sample.log_probs[rows], AgentBuffer.ENTROPY: sample.entropy[rows]}
        chosen = self.action_connectors(ActionConnectorDataType(env_id, agent_id, (actions, states, fetches)))
        if feel := self.feel:
            chosen = feel.smoothed(chosen)
        self.agent_connectors.on_policy_output(chosen)
        return Decision(chosen.output, seen.for_training, sample, forbidden, memory if spec.memory_size else None)

    def reset(self, env_id: Any, agent_id: Any = None) -> None:
        """Forget the memory and history of an agent whose episode has ended, or of a whole environment."""
        forget(self._memories, env_id, agent_id)
        forget(self._repeats, env_id, agent_id)
        self.agent_connectors.reset(env_id, agent_id)

    def with_network(self, network: Network, seed: int | Sequence[int] | None = None) -> Policy:
        """A policy with copies of these connectors, and no agent's memory."""
        twin = Policy(self.spaces, self.config, seed, network=network)
        twin.agent_connectors, twin.action_connectors = copy.deepcopy((self.agent_connectors, self.action_connectors))
        twin.deterministic, twin.version = self.deterministic, self.version
        twin.often_updated, twin.unity_package = self.often_updated, self.unity_package
        return twin

    def acting_copy(
        self, weights: Weights | None = None, seed: int | Sequence[int] | None = None, *, record: bool = False
    ) -> Policy:
        """A copy for a worker, which no update changes. Unless it has a user's body, it acts without torch.

        Its filters are frozen or, with `record`, keep what they see for the trainer to merge.
        """
        from trainers.policy.runtime import OnnxActor, TorchActor, acting_graphs  # It loads onnxruntime.

        spec = self.network.spec
        weights = self.get_weights() if weights is None else weights
        if spec.body:
            twin = self.with_network(TorchActor(spec, weights), seed)
        else:
            twin = self.with_network(OnnxActor(spec, acting_graphs(self.network), weights, self.often_updated), seed)
        twin._set_filter_mode("record" if record else "frozen")
        twin.is_training = record
        return twin

    def blank_record(self) -> AgentConnectorDataType:
        """A batch of two agents that see zeros, for finding out what the connectors make of one."""
        obs = [np.zeros((2, *leaf.shape), leaf.dtype) for leaf in leaf_spaces(self.observation_space)]
        zeros = np.zeros(2, bool)
        step = BatchedStepResult(obs, zeros, zeros, zeros, zeros, None)
        return AgentConnectorDataType(0, np.arange(2), self.columns_of(step))

    def columns_of(self, step: BatchedStepResult) -> dict[str, Any]:
        obs = join_by_space(self.observation_space, step.obs)
        return {SampleBatch.NEXT_OBS: obs, SampleBatch.REWARDS: step.reward, SampleBatch.DONES: step.done}

    def observe(self, env_id: Any, agent_id: Any, data: Any) -> AgentConnectorsOutput:
        return _only_output(self.agent_connectors([AgentConnectorDataType(env_id, agent_id, data)]))

    def _new_network(self, tanh: bool, make_actor: Callable[[NetworkSpec], Network] | None) -> Network:
        from trainers.networks.actor import Actor
        from trainers.networks.weights import seeded

        try:
            probe = _only_output(copy.deepcopy(self.agent_connectors)([self.blank_record()]))
        except (KeyError, TypeError, ValueError) as error:
            raise ConnectorError(
                f"These connectors cannot handle a batch of observations ({type(error).__name__}: {error}):\n"
                f"{self.agent_connectors.__str__(4)}\nFix: check their parameters and their order. --debug shows where."
            ) from error
        sensors = tuple(leaf.shape[1:] for leaf in leaves(probe.for_action))
        if normalizer := self.normalizer:
            normalizer.standardise(leaves(probe.for_action))  # Makes its filters, without feeding them.
        spec = NetworkSpec.of(sensors, self.spaces, self.config.network_settings, tanh)
        with seeded(self.rng):
            return (make_actor or Actor)(spec)


def _only_output(records: Sequence[AgentConnectorDataType]) -> AgentConnectorsOutput:
    if len(records) != 1 or not isinstance(records[0].data, AgentConnectorsOutput):
        raise ConnectorError(
            "A policy's agent connectors must turn one record into one AgentConnectorsOutput.\n"
            "Fix: return one record from each connector, and keep NetworkInputAgentConnector in the pipeline."
        )
    return records[0].data


def create_connectors_for_policy(
    policy: Policy, config: TrainerSettings | Mapping[str, Any] | None, *, tanh: bool | None = None
) -> None:
    """Set both pipelines from the settings, and log them."""
    ctx, spaces = ConnectorContext.from_policy(policy), policy.spaces
    policy.agent_connectors = get_agent_connectors_from_config(
        ctx, config, entities=spaces.entities, preprocess=not spaces.are_sensors
    )
    policy.action_connectors = get_action_connectors_from_config(ctx, config, tanh=tanh)
    logger.info("Connectors:\n%s\n%s", policy.agent_connectors.__str__(4), policy.action_connectors.__str__(4))


def restore_connectors_for_policy(policy: Policy, connector_config: Sequence[Any]) -> Any:
    """Rebuild a connector or a pipeline from its `(name, params)`, for this policy's spaces."""
    name, params = connector_config
    return get_connector(ConnectorContext.from_policy(policy), name, params)
