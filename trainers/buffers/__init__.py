"""Batches of experience, and the buffers that hold them."""

from trainers.buffers.agent_buffer import AgentBuffer
from trainers.buffers.fifo import FifoReplayBuffer
from trainers.buffers.replay import PrioritizedReplayBuffer, ReplayBuffer
from trainers.buffers.sample_batch import MultiAgentBatch, SampleBatch

__all__ = [
    "AgentBuffer",
    "FifoReplayBuffer",
    "MultiAgentBatch",
    "PrioritizedReplayBuffer",
    "ReplayBuffer",
    "SampleBatch",
]
