# One PPO configuration for three tasks, on scores made comparable.
study: ppo-classic-control
algorithm: ppo
env: [CartPole, Acrobot, Pendulum]
trials: 40
