import pytest

from tune.spec.config import Fraction
from tune.spec.configs.off_policy import DDPGConfig
from tune.spec.registry import ALGORITHMS


def test_redeclared_field_inherits_description():
    class CustomConfig(DDPGConfig):
        gamma: Fraction = 0.9
        tau: Fraction = 0.5
        """Custom description."""

    fields = CustomConfig.model_fields
    assert (fields["gamma"].default, fields["gamma"].description) == (0.9, "Discount factor.")
    assert fields["tau"].description == "Custom description."
    assert "Polyak averaging" in DDPGConfig.model_fields["tau"].description


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_hyperparameters_have_descriptions(algorithm):
    fields = ALGORITHMS[algorithm].config.model_fields
    assert [name for name, field in fields.items() if not field.description] == []
