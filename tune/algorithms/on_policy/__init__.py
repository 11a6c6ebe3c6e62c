"""Policy-gradient methods: one core, and the baselines and step rules that `recipes` puts together."""
