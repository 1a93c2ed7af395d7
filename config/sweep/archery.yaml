# learn sweep config/sweep/archery.yaml --env=builtin:archery
# The learning rate below is far too low to learn the game. The best return is 1.
behaviors:
  Archery:
    hyperparameters:
      batch_size: 64
      buffer_size: 512
      learning_rate: 1.0e-6
      beta: 0.0
    network_settings:
      num_layers: 1
    reward_signals:
      extrinsic:
        gamma: 0.3
    max_steps: 15000

sweep:
  trials: 12
  learning_rate: {min: 1.0e-6, max: 0.1, log: true}
  num_epoch: {min: 2, max: 6}
  hidden_units: [32, 64]
