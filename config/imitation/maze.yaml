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
    network_settings:
      hidden_units: 64
      num_layers: 1
    reward_signals:
      extrinsic:
        gamma: 0.95
      gail:
        demo_path: maze.demo
        gamma: 0.9
        strength: 0.05
        learning_rate: 0.001
        network_settings:
          hidden_units: 32
          num_layers: 1
    max_steps: 60000
    summary_freq: 6000
