# An environment argument as a searched value: which gravity to train in, for a policy judged at 12.
study: sac-pendulum-gravity
algorithm: sac
env: Pendulum
env_kwargs: {g: 12.0}
eval_env_kwargs: {g: 12.0}
space:
  env.g: {low: 6, high: 16}
