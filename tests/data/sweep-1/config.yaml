behaviors:
  Echo-v0:
    hyperparameters: {batch_size: 32, buffer_size: 64, learning_rate: 0.03, num_epoch: 2}
    network_settings: {hidden_units: 8, num_layers: 1}
    max_steps: 640
env_settings:
  env_path: gym:tests.support.sweeping:Echo-v0
  env_args: [kills_trainer=false]
  num_areas: 16
sweep:
  learning_rate: [0.03, 0]
  env_args: [[kills_trainer=false], [kills_trainer=true]]
