"""Settings in the formats of ML-Agents 0.18 and earlier."""

FLAT = """\
default:
    trainer: ppo
    batch_size: 256
    beta: 1.0e-2
    tau: 0.1
    hidden_units: 64
    max_steps: 5.0e5
    use_recurrent: false
    sequence_length: 16
    memory_size: 32
    reward_signals:
        extrinsic: {strength: 1.0, gamma: 0.9}
Plain:
Remembering:
    use_recurrent: true
    learning_rate_schedule: constant
    pretraining: {demo_path: a.demo, strength: 0.5}
    self_play: {play_against_current_self_ratio: 0.25}
Twin: Remembering
"""

IMITATOR = """\
Imitator:
    reward_signals:
        gail: {demo_path: a.demo}
        curiosity: {encoding_size: 256}
"""

SOFT = """\
Soft:
    trainer: sac
    train_interval: 6
    num_update: 2
    reward_signals:
        reward_signal_num_update: 3
        extrinsic: {strength: 2}
"""

CURRICULUM = """\
Plain:
    measure: progress
    thresholds: [0.1, 0.3]
    parameters:
        height: [1, 2, 3]
        mass: [4, 5, 6]
"""

SAMPLER = """\
resampling-interval: 5000
mass:
    sampler-type: "uniform"
    min_value: 0.5
    max_value: 10
gravity:
    sampler-type: multirange_uniform
    intervals: [[7, 10], [15, 20]]
"""
