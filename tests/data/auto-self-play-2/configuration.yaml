# PlayCoach settings, format 1
default_settings: null
behaviors:
  Duel:
    trainer_type: fast_ppo
    hyperparameters:
      batch_size: 128
      learning_rate: 0.001
      learning_rate_schedule: constant
      buffer_size: 1024
      beta: 0.001
      epsilon: 0.2
      lambd: 0.9
      num_epoch: 10
      beta_schedule: constant
      epsilon_schedule: constant
      shared_critic: false
      target_kl: 0.02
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
    init_path: null
    keep_checkpoints: 5
    even_checkpoints: false
    max_steps: 1200
    time_horizon: 64
    summary_freq: 5000
    threaded: true
    self_play:
      save_steps: 300
      team_change: 600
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
environment_parameters: null
checkpoint_settings:
  run_id: duel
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
