# builtin:maze, led by a demonstration. Make one first:
#   learn --env=builtin:maze --run-id=maze
#   learn record results/maze --env=builtin:maze -o maze.demo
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
      gail:
        demo_path: maze.demo
        gamma: 0.85
        strength: 0.1  # Much more, and lingering would pay better than arriving.
        learning_rate: 0.003
        network_settings:
          normalize: true
          hidden_units: 64
          num_layers: 2
    max_steps: 120000
    summary_freq: 10000
