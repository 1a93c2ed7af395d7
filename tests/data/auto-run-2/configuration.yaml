# PlayCoach settings, format 1
default_settings: null
behaviors:
  Archery:
    trainer_type: fast_sac
    hyperparameters:
      batch_size: 128
      learning_rate: 0.001
      learning_rate_schedule: constant
      buffer_size: 500000
      buffer_init_steps: 1000
      tau: 0.02
      steps_per_update: 20.0
      save_replay_buffer: true
      reward_signal_steps_per_update: 20.0
      n_step: 3
      n_step_without_ends: 2
      recency: 2.0
      critic_hidden_units: 128
      target_deviation: 0.12
      target_entropy_share: 0.15
      adaptive_gamma: true
    checkpoint_interval: 500000
    network_settings:
      normalize: true
      hidden_units: 128
      num_layers: 2
      vis_encode_type: simple
      memory: null
      goal_conditioning_type: none
      deterministic: false
    reward_signals:
      extrinsic:
        gamma: 0.995
        strength: 1.0
        network_settings:
          normalize: false
          hidden_units: 128
          num_layers: 2
          vis_encode_type: simple
          memory: null
          goal_conditioning_type: hyper
          deterministic: false
    init_path: null
    keep_checkpoints: 5
    even_checkpoints: false
    max_steps: 1100
    time_horizon: 32
    summary_freq: 5000
    threaded: false
    self_play: null
    behavioral_cloning: null
env_settings:
  env_path: builtin:archery
  env_args: null
  base_port: 15310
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
  wind:
    curriculum:
    - value:
        sampler_type: constant
        sampler_parameters:
          seed: -1
          value: 0.0
      name: Calm
      completion_criteria:
        behavior: Archery
        measure: progress
        min_lesson_length: 0
        signal_smoothing: true
        threshold: 0.2
        require_reset: false
    - value:
        sampler_type: constant
        sampler_parameters:
          seed: -1
          value: 0.1
      name: Breeze
      completion_criteria: null
checkpoint_settings:
  run_id: auto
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
