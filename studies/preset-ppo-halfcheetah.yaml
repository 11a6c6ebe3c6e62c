format: 1
algorithm: ppo
env: HalfCheetahBulletEnv-v0
steps: 1000000
seed: 69015616
config:
  normalize_observations: true
  gamma: 0.98
  n_envs: 16
  rollout_steps: 256
  hidden: [128, 128]
  activation: tanh
  gru_size: 0
  initial_log_std: -0.5
  entropy_coef: 0.0009383724006958241
  normalize_rewards: true
  final_lr_scale: 0.0
  batch_size: 256
  bptt_steps: 16
  optimizer: adam
  max_grad_norm: 0.5
  gae_lambda: 0.8660645409178053
  normalize_advantages: true
  lr: 0.0028630608794931196
  value_coef: 1.0
  shared_torso: false
  clip_eps: 0.29427484882042515
  epochs: 10
  target_kl: 0.0
source:
  study: ppo-HalfCheetah
  trial: 1
  status: complete
  search_score: 1862.992546496661
  fresh_seeds:
    steps: 1000000
    mean: 2285.2287654336424
    low: 1572.071061621868
    high: 2998.3864692454167
    seeds: [2001, 2002, 2003]
    scores: [2549.2036838434815, 2326.8947098608714, 1979.5879025965742]
    cpu_seconds: 359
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
  search_steps: 300000
