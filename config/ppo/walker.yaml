# builtin:walker. The best return is 100.
behaviors:
  Walker:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      learning_rate: 0.001
      beta: 0.0
      lambd: 0.9
      num_epoch: 3
    network_settings:
      normalize: true
      hidden_units: 128
      num_layers: 1
    reward_signals:
      extrinsic:
        gamma: 0.7
    max_steps: 200000
    time_horizon: 50
    summary_freq: 20000
