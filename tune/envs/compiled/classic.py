"""Gymnasium's classic-control environments in JAX. Each state is the vector that Gymnasium calls `state`.

`omega` is an angular velocity, and `alpha` an angular acceleration.
"""

import math
from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tune.envs.compiled.interface import JaxEnv, JaxStepResult, make_continuous_spaces, make_discrete_spaces
from tune.envs.spaces import DEFAULT_FIELD, Observation


def _observe_state(state: Array) -> Observation:
    return {DEFAULT_FIELD: state}


def _sample_uniform(bounds: Sequence[float], key: Array) -> Array:
    """Samples entry i from -bounds[i] to bounds[i]."""
    return jax.random.uniform(key, (len(bounds),), minval=-1.0) * np.array(bounds, np.float32)


def _wrap_angle(angle: Array) -> Array:
    return angle - math.tau * jnp.round(angle / math.tau)


def make_cart_pole() -> JaxEnv:
    """Builds CartPole-v1."""
    gravity, force, dt = 9.8, 10.0, 0.02
    pole_mass, total_mass, half_length = 0.1, 1.1, 0.5
    lever = pole_mass * half_length / total_mass

    def step(state: Array, action: Array, key: Array) -> JaxStepResult:
        _, speed, angle, omega = state
        cos, sin = jnp.cos(angle), jnp.sin(angle)
        accel = jnp.where(action[0] == 1, force / total_mass, -force / total_mass) + lever * omega**2 * sin
        alpha = (gravity * sin - cos * accel) / (half_length * 4 / 3 - lever * cos**2)
        state += dt * jnp.stack([speed, accel - lever * alpha * cos, omega, alpha])
        return state, jnp.float32(1), (abs(state[0]) > 2.4) | (abs(state[2]) > math.radians(12))

    reset = partial(_sample_uniform, [0.05] * 4)
    return JaxEnv(make_discrete_spaces((4,), 2), 500, reset, step, _observe_state, is_cheap=True)


def make_pendulum() -> JaxEnv:
    """Builds Pendulum-v1."""
    gravity, max_torque, max_omega, dt = 10.0, 2.0, 8.0, 0.05

    def step(state: Array, action: Array, key: Array) -> JaxStepResult:
        angle, omega = state
        torque = max_torque * action[0].clip(-1, 1)
        cost = _wrap_angle(angle) ** 2 + 0.1 * omega**2 + 0.001 * torque**2
        omega = (omega + dt * (1.5 * gravity * jnp.sin(angle) + 3 * torque)).clip(-max_omega, max_omega)
        return jnp.stack([angle + dt * omega, omega]), -cost, jnp.bool(False)

    def observe(state: Array) -> Observation:
        return {DEFAULT_FIELD: jnp.stack([jnp.cos(state[0]), jnp.sin(state[0]), state[1]])}

    reset = partial(_sample_uniform, [math.pi, 1])
    return JaxEnv(make_continuous_spaces((3,), 1), 200, reset, step, observe, is_cheap=True)


def _compute_acrobot_derivatives(state: Array, torque: Array) -> Array:
    """The equations in Sutton and Barto's book, for links of unit mass, length and moment of inertia."""
    gravity = 9.8
    upper, lower, upper_omega, lower_omega = state
    cos, sin = jnp.cos(lower), jnp.sin(lower)
    inertia, coupling = 3.5 + cos, 1.25 + cos / 2
    lower_load = gravity / 2 * jnp.sin(upper + lower)
    coriolis = sin * lower_omega * (lower_omega / 2 + upper_omega)
    upper_load = 1.5 * gravity * jnp.sin(upper) + lower_load - coriolis
    net_torque = torque + coupling / inertia * upper_load - sin / 2 * upper_omega**2 - lower_load
    lower_alpha = net_torque / (1.25 - coupling**2 / inertia)
    return jnp.stack(
        [upper_omega, lower_omega, -(coupling * lower_alpha + upper_load) / inertia, lower_alpha]
    )


def make_acrobot() -> JaxEnv:
    """Builds Acrobot-v1."""
    dt, max_omegas = 0.2, np.array([4 * math.pi, 9 * math.pi], np.float32)

    def step(state: Array, action: Array, key: Array) -> JaxStepResult:
        torque = action[0] - 1.0
        k1 = _compute_acrobot_derivatives(state, torque)
        k2 = _compute_acrobot_derivatives(state + dt / 2 * k1, torque)
        k3 = _compute_acrobot_derivatives(state + dt / 2 * k2, torque)
        k4 = _compute_acrobot_derivatives(state + dt * k3, torque)
        state += dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        state = jnp.concatenate([_wrap_angle(state[:2]), state[2:].clip(-max_omegas, max_omegas)])
        terminated = -jnp.cos(state[0]) - jnp.cos(state[0] + state[1]) > 1
        return state, jnp.float32(terminated) - 1, terminated

    def observe(state: Array) -> Observation:
        cos, sin = jnp.cos(state[:2]), jnp.sin(state[:2])
        return {DEFAULT_FIELD: jnp.stack([cos[0], sin[0], cos[1], sin[1], state[2], state[3]])}

    return JaxEnv(make_discrete_spaces((6,), 3), 500, partial(_sample_uniform, [0.1] * 4), step, observe)


def _reset_car(key: Array) -> Array:
    return _sample_uniform([0.1, 0], key) - np.array([0.5, 0], np.float32)


def _step_car(state: Array, accel: Array, goal: float) -> tuple[Array, Array]:
    """Returns the car's next state, and whether it has reached `goal`."""
    left, right, max_speed = -1.2, 0.6, 0.07
    position, speed = state
    speed = (speed + accel - 0.0025 * jnp.cos(3 * position)).clip(-max_speed, max_speed)
    position = (position + speed).clip(left, right)
    speed = jnp.where((position == left) & (speed < 0), 0, speed)
    return jnp.stack([position, speed]), (position >= goal) & (speed >= 0)


def make_mountain_car() -> JaxEnv:
    """Builds MountainCar-v0."""

    def step(state: Array, action: Array, key: Array) -> JaxStepResult:
        state, terminated = _step_car(state, 0.001 * (action[0] - 1), goal=0.5)
        return state, jnp.float32(-1), terminated

    return JaxEnv(make_discrete_spaces((2,), 3), 200, _reset_car, step, _observe_state, is_cheap=True)


def make_mountain_car_continuous() -> JaxEnv:
    """Builds MountainCarContinuous-v0."""

    def step(state: Array, action: Array, key: Array) -> JaxStepResult:
        throttle = action[0].clip(-1, 1)
        state, terminated = _step_car(state, 0.0015 * throttle, goal=0.45)
        return state, 100 * terminated - 0.1 * throttle**2, terminated

    return JaxEnv(make_continuous_spaces((2,), 1), 999, _reset_car, step, _observe_state, is_cheap=True)
