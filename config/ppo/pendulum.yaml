# Gymnasium's Pendulum-v1. Returns depend on where the pendulum starts; good play averages about -150.
env_settings:
  env_path: gym:Pendulum-v1
  num_areas: 16
behaviors:
  Pendulum-v1:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      learning_rate: 0.003
      beta: 0.0
      lambd: 0.9
      num_epoch: 8
    network_settings:
      normalize: true
      hidden_units: 64
    reward_signals:
      extrinsic:
        gamma: 0.95
        strength: 0.05
    max_steps: 150000
    summary_freq: 16000
