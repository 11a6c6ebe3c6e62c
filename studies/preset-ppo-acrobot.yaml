format: 1
algorithm: ppo
env: Acrobot-v1
steps: 200000
seed: 214244473
config:
  normalize_observations: true
  gamma: 0.995
  n_envs: 8
  rollout_steps: 128
  hidden: [64, 64]
  activation: tanh
  gru_size: 0
  initial_log_std: 0.0
  entropy_coef: 0.0016498981755857557
  normalize_rewards: true
  final_lr_scale: 0.0
  batch_size: 128
  bptt_steps: 16
  optimizer: adam
  max_grad_norm: 0.5
  gae_lambda: 0.8612329325628062
  normalize_advantages: true
  lr: 0.0033637772464173024
  value_coef: 1.0
  shared_torso: false
  clip_eps: 0.17877156329932073
  epochs: 11
  target_kl: 0.0
source:
  study: ppo-Acrobot
  trial: 16
  status: complete
  search_score: -69.16666666666667
  fresh_seeds:
    steps: 200000
    mean: -71.0
    low: -81.11199676782378
    high: -60.88800323217622
    seeds: [2001, 2002, 2003]
    scores: [-66.3, -73.3, -73.4]
    cpu_seconds: 8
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
