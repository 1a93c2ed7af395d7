# builtin:ball. The best return is 100.
behaviors:
  3DBall:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      learning_rate: 0.001
      beta: 0.001
      lambd: 0.95
      num_epoch: 4
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    max_steps: 150000
    time_horizon: 64
    summary_freq: 15000
