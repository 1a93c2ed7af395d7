# builtin:duel, by self-play. The mean return stays near 0; watch the ELO.
behaviors:
  Duel:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      learning_rate: 0.002
    network_settings:
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.95
    self_play:
      save_steps: 5000
      team_change: 20000
      swap_steps: 2000
    max_steps: 50000
    summary_freq: 5000
    checkpoint_interval: 10000
