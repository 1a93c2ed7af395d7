# PlayCoach settings, format 1
default_settings: null
behaviors:
  Duel:
    trainer_type: sac
    hyperparameters:
      batch_size: 16
      learning_rate: 0.0003
      learning_rate_schedule: constant
      buffer_size: 100
      buffer_init_steps: 0
      tau: 0.005
      steps_per_update: 50.0
      save_replay_buffer: true
      init_entcoef: 1.0
      reward_signal_steps_per_update: 50.0
    checkpoint_interval: 500000
    network_settings:
      normalize: true
      hidden_units: 4
      num_layers: 1
      vis_encode_type: simple
      memory: null
      goal_conditioning_type: hyper
      deterministic: false
    reward_signals:
      extrinsic:
        gamma: 0.99
        strength: 1.0
        network_settings:
          normalize: false
          hidden_units: 128
          num_layers: 2
          vis_encode_type: simple
          memory: null
          goal_conditioning_type: hyper
          deterministic: false
      rnd:
        gamma: 0.99
        strength: 1.0
        network_settings:
          normalize: false
          hidden_units: 4
          num_layers: 1
          vis_encode_type: simple
          memory: null
          goal_conditioning_type: hyper
          deterministic: false
        learning_rate: 0.0001
        encoding_size: null
    init_path: null
    keep_checkpoints: 5
    even_checkpoints: false
    max_steps: 1000
    best_episodes: 4
    time_horizon: 64
    summary_freq: 50000
    threaded: false
    self_play:
      save_steps: 400
      team_change: 700
      swap_steps: 2000
      window: 10
      play_against_latest_model_ratio: 0.5
      initial_elo: 1200.0
    behavioral_cloning: null
env_settings:
  env_path: builtin:duel
  env_args:
  - --agents=4
  num_envs: 1
  num_areas: 1
  timeout_wait: 60
  seed: 1
  max_lifetime_restarts: 10
  restarts_rate_limit_n: 1
  restarts_rate_limit_period_s: 60
engine_settings:
  width: 84
  height: 84
  quality_level: 5
  time_scale: 20.0
  target_frame_rate: -1
  capture_frame_rate: 60
  no_graphics: false
  no_graphics_monitor: false
environment_parameters:
  ice:
    curriculum:
    - value:
        sampler_type: constant
        sampler_parameters:
          seed: -1
          value: 1.0
      name: A
      completion_criteria:
        behavior: Duel
        measure: progress
        min_lesson_length: 0
        signal_smoothing: true
        threshold: 0.1
        require_reset: false
    - value:
        sampler_type: constant
        sampler_parameters:
          seed: -1
          value: 2.0
      name: B
      completion_criteria: null
checkpoint_settings:
  run_id: ppo
  initialize_from: null
  load_model: false
  resume: false
  force: false
  train_model: false
  inference: false
  results_dir: results
torch_settings:
  device: null
debug: false
