# builtin:archery. The best return is 1.
behaviors:
  Archery:
    trainer_type: ppo
    hyperparameters:
      batch_size: 64
      buffer_size: 512
      learning_rate: 0.003
      beta: 0.0
      num_epoch: 4
    network_settings:
      hidden_units: 64
      num_layers: 1
    reward_signals:
      extrinsic:
        gamma: 0.3
    max_steps: 40000
    summary_freq: 5000
