format: 1
algorithm: ppo
env: CartPole-v1
steps: 200000
seed: 274082057
config:
  normalize_observations: true
  gamma: 0.995
  n_envs: 8
  rollout_steps: 128
  hidden: [64, 64]
  activation: tanh
  gru_size: 0
  initial_log_std: 0.0
  entropy_coef: 0.005
  normalize_rewards: true
  final_lr_scale: 0.0
  batch_size: 128
  bptt_steps: 16
  optimizer: adam
  max_grad_norm: 0.5
  gae_lambda: 0.95
  normalize_advantages: true
  lr: 0.001
  value_coef: 1.0
  shared_torso: false
  clip_eps: 0.2
  epochs: 10
  target_kl: 0.0
source:
  study: ppo-CartPole
  trial: 0
  status: complete
  search_score: 500.0
  fresh_seeds:
    steps: 200000
    mean: 500.0
    low: 500.0
    high: 500.0
    seeds: [2001, 2002, 2003]
    scores: [500.0, 500.0, 500.0]
    cpu_seconds: 3
  versions:
    python: 3.11.7
    rl-tune: 0.1.0
    jax: 0.10.2
    dm-haiku: 0.0.17
    optax: 0.2.9
    optuna: 5.1.0
    gymnasium: 1.4.0
    pybullet: 3.2.7
    numpy: 2.4.6
  search_steps: 200000
