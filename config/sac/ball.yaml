# builtin:ball with SAC. The best return is 100.
behaviors:
  3DBall:
    trainer_type: sac
    hyperparameters:
      batch_size: 128
      buffer_size: 50000
      learning_rate: 0.002
      tau: 0.02
      steps_per_update: 10
      init_entcoef: 0.05
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.97
    max_steps: 24000
    time_horizon: 64
    summary_freq: 4000
