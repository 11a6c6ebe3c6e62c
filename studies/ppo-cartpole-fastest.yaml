# Most settings reach CartPole's ceiling, so this asks which gets there soonest, over three seeds a trial.
study: ppo-cartpole-fastest
algorithm: ppo
env: CartPole
steps: 50k
score: auc
seeds_per_trial: 3
trials: 40
