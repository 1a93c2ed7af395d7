# builtin:maze, explored by curiosity. The best return is 1; without the curiosity block most seeds stay at 0.
behaviors:
  Maze:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 1024
      learning_rate: 0.003
      beta: 0.02
    network_settings:
      hidden_units: 64
      num_layers: 1
    reward_signals:
      extrinsic:
        gamma: 0.95
      curiosity:
        gamma: 0.9
        strength: 0.1
        learning_rate: 0.003
        network_settings:
          normalize: true
          hidden_units: 32
          num_layers: 1
    max_steps: 120000
    summary_freq: 10000
