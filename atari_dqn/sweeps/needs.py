"""What the runs of a sweep ask of a machine."""

from dataclasses import replace
from typing import NamedTuple

from atari_dqn.errors import UserError
from atari_dqn.settings import Config
from atari_dqn.sweeps.member import Member

LIBRARY_BYTES = 400e6  # of a process that has imported torch


class Needs(NamedTuple):
    memory: float  # bytes, of the largest run
    images: bool  # only a run that learns from images gains from a second core
    devices: set[str]


def find_needs(members: list[Member], here: bool) -> Needs:
    """Refuses what cannot run. The memory and devices of this machine count only if the runs train `here`."""
    from atari_dqn.training.preflight import Plan, plan_run  # imports torch, which a finished sweep never needs

    plans: dict[Config, Plan] = {}
    for member in members:
        config = replace(member.config, seed=0, device=member.config.device if here else "cpu")
        try:
            plans[config] = plans.get(config) or plan_run(config, check_memory=here)
        except UserError as error:
            raise UserError(f"{member.label}: {error}") from None
    return Needs(
        max(plan.total_bytes for plan in plans.values()) + LIBRARY_BYTES,
        any(plan.spaces.is_image for plan in plans.values()),
        {str(plan.placement.device) for plan in plans.values()},
    )
