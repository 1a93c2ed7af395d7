# builtin:grid. The best return is 0.973.
behaviors:
  GridWorld:
    trainer_type: ppo
    hyperparameters:
      batch_size: 64
      buffer_size: 512
      learning_rate: 0.001
      beta: 0.01
      num_epoch: 3
      shared_critic: true
    network_settings:
      hidden_units: 128
      num_layers: 1
      vis_encode_type: simple
    reward_signals:
      extrinsic:
        gamma: 0.9
    max_steps: 50000
    time_horizon: 8
    summary_freq: 5000
