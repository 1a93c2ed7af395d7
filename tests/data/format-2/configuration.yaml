# PlayCoach settings, format 1
default_settings: null
behaviors:
  Archery:
    trainer_type: ppo
    hyperparameters:
      batch_size: 16
      learning_rate: 0.0003
      learning_rate_schedule: linear
      buffer_size: 100
      beta: 0.005
      epsilon: 0.2
      lambd: 0.95
      num_epoch: 3
      beta_schedule: linear
      epsilon_schedule: linear
      shared_critic: false
    checkpoint_interval: 500000
    network_settings:
      normalize: true
      hidden_units: 4
      num_layers: 1
      vis_encode_type: simple
      memory:
        sequence_length: 2
        memory_size: 4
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
    init_path: null
    keep_checkpoints: 5
    even_checkpoints: false
    max_steps: 300
    time_horizon: 64
    summary_freq: 50000
    threaded: false
    self_play: null
    behavioral_cloning: null
    connectors:
    - ClipRewardAgentConnector:
        limit: 1
env_settings:
  env_path: builtin:archery
  env_args: null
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
  unread:
    curriculum:
    - value:
        sampler_type: constant
        sampler_parameters:
          seed: -1
          value: 1.0
      name: unread
      completion_criteria: null
checkpoint_settings:
  run_id: ppo
  initialize_from: null
  load_model: false
  resume: false
  force: true
  train_model: false
  inference: false
  results_dir: results
torch_settings:
  device: null
debug: false
