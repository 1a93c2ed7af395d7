# builtin:memory. The best return is 1; without the memory block it is 0.
behaviors:
  Memory:
    trainer_type: ppo
    hyperparameters:
      batch_size: 128
      buffer_size: 1024
      learning_rate: 0.002
      num_epoch: 3
    network_settings:
      hidden_units: 64
      num_layers: 1
      memory:
        sequence_length: 16
        memory_size: 64
    max_steps: 40000
    time_horizon: 64
    summary_freq: 5000
