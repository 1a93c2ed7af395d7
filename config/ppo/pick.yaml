# builtin:pick, with attention, goal conditioning and a curriculum. The best return is 1.
behaviors:
  Pick:
    trainer_type: ppo
    hyperparameters:
      batch_size: 128
      buffer_size: 1024
      learning_rate: 0.0005
    network_settings:
      hidden_units: 32
      num_layers: 1
      goal_conditioning_type: hyper
    reward_signals:
      extrinsic:
        gamma: 0.0
    max_steps: 30000
    summary_freq: 3000
environment_parameters:
  most_fruits:
    curriculum:
      - name: Two
        value: 2
        completion_criteria: {behavior: Pick, measure: reward, threshold: 0.85, min_lesson_length: 100}
      - name: Six
        value: 6
