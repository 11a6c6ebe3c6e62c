format: 1
algorithm: td3
env: HalfCheetahBulletEnv-v0
steps: 1600000
seed: 69015616
config:
  normalize_observations: true
  gamma: 0.98
  n_envs: 4
  rollout_steps: 8
  hidden: [128, 128]
  batch_size: 128
  final_lr_scale: 0.05
  n_step: 2
  tau: 0.05586866669430954
  buffer_size: 1000000
  recency: 4.871274380087534
  updates_per_step: 0.25
  learning_starts: 10000
  actor_lr: 0.001847566191255783
  critic_lr: 0.0034672182831271977
  policy_delay: 2
  value_scale: 20.0
  critic_activation: elu
  noise: gaussian
  noise_std: 0.3
  noise_decay: 0.7
  ou_theta: 0.15
  saturation_penalty: 0.01
  target_noise: 0.1
  target_noise_clip: 0.5
source:
  study: td3-HalfCheetah
  trial: 1
  status: complete
  search_score: 1973.7273375601178
  fresh_seeds:
    steps: 1600000
    mean: 3024.7306021043387
    low: 2767.092286788278
    high: 3282.368917420399
    seeds: [2001, 2002, 2003]
    scores: [3107.06375866037, 2922.2329720974585, 3044.8950755551873]
    cpu_seconds: 889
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
  search_steps: 130000
