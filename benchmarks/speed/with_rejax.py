import jax
import rejax
from work import measure


def create_ppo(work, **settings):
    return rejax.PPO.create(
        env=work.env.removeprefix("gymnax:"),
        agent_kwargs={"activation": "tanh", "hidden_layer_sizes": work.hidden},
        num_envs=work.n_envs,
        num_steps=work.rollout_steps,
        num_minibatches=work.n_envs * work.rollout_steps // work.batch_size,
        num_epochs=work.updates,
        **settings,
    )


def start(work, _):
    rollout = work.n_envs * work.rollout_steps
    if work.algorithm == "ppo":
        algorithm = create_ppo(work)
    else:
        # It updates after every step of all copies, so more copies are its way to group updates.
        relu = {"activation": "relu"}
        networks = {
            "dqn": {"agent_kwargs": relu},
            "td3": {"actor_kwargs": dict(relu), "critic_kwargs": relu},
            "sac": {"agent_kwargs": relu},
        }
        algorithm = getattr(rejax, work.algorithm.upper()).create(
            env=work.env,
            num_envs=rollout,
            num_epochs=work.updates,
            batch_size=work.batch_size,
            buffer_size=work.buffer_size,
            fill_buffer=work.learning_starts,
            **networks[work.algorithm],
        )
        rollout *= getattr(algorithm, "policy_delay", 1)  # TD3 steps this often in an iteration.

    @jax.jit
    def advance(state, rollouts):
        return jax.lax.fori_loop(0, rollouts, lambda _, state: algorithm.train_iteration(state), state)

    # Twice, since the first call settles the state's types and the second compiles for those.
    state = advance(advance(algorithm.init_state(jax.random.PRNGKey(0)), 1), 1)

    def train(steps):
        nonlocal state
        state = jax.block_until_ready(advance(state, steps // rollout))

    return train


if __name__ == "__main__":
    measure(start)
