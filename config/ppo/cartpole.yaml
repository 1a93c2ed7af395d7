# Gymnasium's CartPole-v1. The best return is 500.
env_settings:
  env_path: gym:CartPole-v1
  num_areas: 16
behaviors:
  CartPole-v1:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      learning_rate: 0.002
      beta: 0.0
      num_epoch: 6
    network_settings:
      normalize: true
      hidden_units: 64
    reward_signals:
      extrinsic:
        gamma: 0.98
        strength: 0.1
    max_steps: 100000
    summary_freq: 20000
