# builtin:ball. The best return is 100.
behaviors:
  3DBall:
    trainer_type: ppo
    hyperparameters:
      batch_size: 512
      buffer_size: 2048
      learning_rate: 0.001
      beta: 0.0
      lambd: 1.0
      num_epoch: 4
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.95
    max_steps: 96000
    time_horizon: 64
    summary_freq: 12000
