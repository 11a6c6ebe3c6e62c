format: 1
algorithm: ddpg
env: [Pendulum-v1, MountainCarContinuous-v0]
env_kwargs:
  max_episode_steps: 10
eval_episodes: 2
steps: 80
seed: 69015616
scales: [[-48.1322808265686, 71.16580009460449], [-9.319825187503739e-05, 0.0017834939449414833]]
config:
  normalize_observations: true
  gamma: 0.995
  n_envs: 2
  rollout_steps: 4
  hidden: [4]
  batch_size: 4
  final_lr_scale: 0.1
  n_step: 1
  tau: 0.05586866669430954
  buffer_size: 1000000
  recency: 7.306452512244918
  updates_per_step: 0.5
  learning_starts: 16
  actor_lr: 0.001847566191255783
  critic_lr: 0.0034672182831271977
  policy_delay: 1
  value_scale: 20.0
  critic_activation: elu
  noise: gaussian
  noise_std: 0.14655047379721456
  noise_decay: 0.0
  ou_theta: 0.15
  saturation_penalty: 0.01
source:
  study: multi
  trial: 1
  status: complete
  search_score: -0.0982465331904585
  fresh_seeds: null
  versions:
    python: 3.11.2
    rl-tune: 0.1.0
    jax: 0.10.2
    dm-haiku: 0.0.17
    optax: 0.2.9
    optuna: 5.1.0
    gymnasium: 1.4.0
    pybullet: 3.2.7
    numpy: 2.4.6
