"""Simulated plants, for the demo, the guides and the examples. No data in them is real."""

from emlr_kit.simulation.building import office_building
from emlr_kit.simulation.column import distillation_column
from emlr_kit.simulation.network import power_network
from emlr_kit.simulation.plant import Plant
from emlr_kit.simulation.turbine import gas_turbine
from emlr_kit.simulation.undated import drifting_plant, lagging_column

__all__ = [
    "Plant",
    "distillation_column",
    "drifting_plant",
    "gas_turbine",
    "lagging_column",
    "office_building",
    "power_network",
]
