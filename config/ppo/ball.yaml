# builtin:ball. The best return is 100.
behaviors:
  3DBall:
    trainer_type: ppo
    hyperparameters:
      batch_size: 512
      buffer_size: 2048
      learning_rate: 0.001
      beta: 0.0
      lambd: 1.0
      num_epoch: 4
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.97
    max_steps: 96000
    time_horizon: 64
    summary_freq: 12000
environment_parameters:
  # Practice on a small plate leaves a safe margin on the real one, where a ball then all but never falls.
  plate_radius:
    curriculum:
      - name: Practice
        value: 2
        completion_criteria: {behavior: 3DBall, measure: progress, threshold: 0.6}
      - name: Real
        value: 3
