# builtin:sacrifice. The best group return is 1; with trainer_type ppo it falls to 0.
behaviors:
  Sacrifice:
    trainer_type: poca
    hyperparameters:
      batch_size: 128
      buffer_size: 1024
      learning_rate: 0.002
    network_settings:
      hidden_units: 32
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.95
    max_steps: 20000
    summary_freq: 2000
