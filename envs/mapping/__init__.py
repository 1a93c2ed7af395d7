"""One mapping between two versions of a behavior: where each old sensor element and action now stands.

Weights, filters, optimizers, stored experience, opponents and demonstrations are all carried over by it.
"""

from envs.mapping.behavior import BehaviorMapping, match_behaviors
from envs.mapping.sensors import GONE, Placement

__all__ = ["GONE", "BehaviorMapping", "Placement", "match_behaviors"]
