format: 1
algorithm: ddpg
env: Pendulum-v1
env_kwargs:
  max_episode_steps: 10
eval_episodes: 2
steps: 80
seed: 23015720
config:
  normalize_observations: true
  gamma: 0.99
  n_envs: 2
  rollout_steps: 4
  hidden: [4]
  batch_size: 4
  final_lr_scale: 0.1
  n_step: 3
  tau: 0.03
  buffer_size: 1000000
  recency: 1.0
  updates_per_step: 0.5
  learning_starts: 16
  actor_lr: 0.0007
  critic_lr: 0.002
  policy_delay: 1
  value_scale: 20.0
  critic_activation: elu
  noise: gaussian
  noise_std: 0.2
  noise_decay: 0.0
  ou_theta: 0.15
  saturation_penalty: 0.01
source:
  study: interrupted
  trial: 0
  status: complete
  search_score: -44.05035559336344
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
