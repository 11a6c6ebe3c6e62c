"""Goal-conditioned learning over the actor-critic core."""
