"""What a run measures about itself, and the advice that follows from it.

A run calls only `recorder`. That hands trajectories to the `monitors`, which fill the `journal`. From the journal
follows the `advice`, and from the monitors' sample of episodes the `agent_view`.
"""
